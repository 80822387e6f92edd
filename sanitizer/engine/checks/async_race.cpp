#include "engine/checks/async_race.hpp"

#include <fmt/core.h>

namespace gpucheck {
namespace {

constexpr const char* kTimingNote = "This follows from the program's own ordering, even if this run was lucky.";

Finding race(const Stack* stack, std::string message, std::string fix) {
  Finding finding("async-race"_check, stack, std::move(message), std::move(fix));
  finding.notes.emplace_back(kTimingNote);
  return finding;
}

}  // namespace

Finding source_changed(const Stack* upload, const Stack* noticed_at) {
  Finding finding = race(upload, "the host changed the source of an asynchronous upload that it had not waited for",
                         "wait for an event recorded after the copy before refilling, or use a second buffer.");
  finding.noticed_at = noticed_at;
  return finding;
}

Finding destination_touched(const Stack* download, bool wrote, const Stack* access) {
  Finding finding =
      race(download,
           fmt::format("the host {} the destination of an asynchronous download that it had not waited for",
                       wrote ? "wrote to" : "read"),
           "synchronize the stream, or an event recorded after the copy, before using the result.");
  finding.raced_at = access;
  return finding;
}

Finding freed_in_flight(const Stack* copy, bool driver_waits, const Stack* free) {
  Finding finding = race(copy, "the host freed the buffer of an asynchronous copy that it had not waited for",
                         "synchronize the stream before freeing the buffer.");
  finding.raced_at = free;
  if (driver_waits) {
    finding.severity = Severity::warning;
    finding.notes = {"Today's drivers wait for the device in this call, but a caching allocator would not."};
  }
  return finding;
}

Finding block_reused(const Stack* earlier_use, const Allocation& freed, const Stack* new_use) {
  const bool is_block = freed.allocator == Allocator::pool_block;
  Finding finding = race(earlier_use,
                         is_block ? "a pool handed out a block again while work on another stream was still using it"
                                  : "memory was freed in one stream while work on another was still using it",
                         "make the stream that frees it wait for this one first. In PyTorch, call record_stream.");
  finding.about(freed).raced_at = new_use;
  return finding;
}

}  // namespace gpucheck
