// Names the work queued in a scope, for a profiler's timeline and for the NaN watch.
#pragma once

#include "core/network.hpp"
#include "gpucheck/profile_range.hpp"

namespace gpucheck::nn::detail {

class Activity {
 public:
  Activity(Network& network, std::string name) : network_(network), range_(name.c_str()) {
    network_.activity_ = std::move(name);
  }
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() { network_.activity_.clear(); }

 private:
  Network& network_;
  ProfileRange range_;
};

}  // namespace gpucheck::nn::detail
