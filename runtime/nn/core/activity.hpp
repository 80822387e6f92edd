// Names the work queued in a scope, for a profiler's timeline, for the NaN watch and for a probe. Scopes nest.
#pragma once

#include "core/network.hpp"
#include "gpucheck/profile_range.hpp"

namespace gpucheck::nn::detail {

class Activity {
 public:
  Activity(Network& network, const std::string& part, const char* pass = "")
      : network_(network),
        outer_(std::exchange(network.doing_, {part, part + pass})),
        range_(network.activity().c_str()) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() { network_.doing_ = std::move(outer_); }

 private:
  Network& network_;
  Network::Doing outer_;
  ProfileRange range_;
};

}  // namespace gpucheck::nn::detail
