#include "gpucheck/graph.hpp"

#include "core/preconditions.hpp"

namespace gpucheck {

Graph::Graph(Stream stream, const std::function<void()>& work, Location where) : stream_(std::move(stream)) {
  detail::require_not_recording("Graph", stream_, where);
  detail::Queue& queue = stream_.queue();
  queue.recording = true;
  try {
    replay_ = queue.record(work, where);
  } catch (...) {
    queue.recording = false;
    throw;
  }
  queue.recording = false;
}

void Graph::replay(Location where) const {
  detail::require_not_recording("replay", stream_, where);
  replay_();
}

}  // namespace gpucheck
