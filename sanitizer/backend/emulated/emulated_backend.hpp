#pragma once

#include <string>
#include <utility>

#include "engine/probes/backend.hpp"

namespace gpucheck {

// A device whose memory the CPU reaches through a second mapping. Its jobs are done at once.
class EmulatedBackend : public Backend {
 public:
  EmulatedBackend(std::string name, int64_t view_offset, const Tags& tags)
      : name_(std::move(name)), view_offset_(view_offset), tags_(tags) {}

  const std::string& name() const override { return name_; }

  // As in CUDA, the null stream is in order with all others.
  StreamKind kind_of(void* stream) const override {
    return stream == nullptr ? StreamKind::legacy : StreamKind::blocking;
  }

  bool fill(void* /*stream*/, std::span<const Job> jobs) override {
    for (const Job& job : jobs) run_on_cpu(job, tags_, view_offset_);
    return true;
  }

  std::shared_ptr<ScanTicket> submit(void* /*stream*/, std::span<const Job> jobs) override {
    auto done = std::make_shared<Done>();
    for (const Job& job : jobs) done->results.push_back(run_on_cpu(job, tags_, view_offset_));
    return done;
  }

 private:
  struct Done : ScanTicket {
    bool ready() const override { return true; }
    bool wait(Seconds /*limit*/) override { return true; }
    const ScanResult& result(size_t job) const override { return results[job]; }

    std::vector<ScanResult> results;
  };

  std::string name_;
  int64_t view_offset_;
  Tags tags_;
};

}  // namespace gpucheck
