// Marks a scope on a profiler's timeline, in the NVTX domain "gpucheck".
#pragma once

namespace gpucheck {

// Does nothing where the runtime was built without NVTX.
class ProfileRange {
 public:
  explicit ProfileRange(const char* name);
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange();  // NOLINT(performance-trivially-destructible): only without NVTX
};

}  // namespace gpucheck
