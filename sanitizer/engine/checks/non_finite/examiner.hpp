#pragma once

#include <deque>
#include <functional>

#include "engine/base/site_table.hpp"
#include "engine/checks/checker.hpp"
#include "engine/checks/non_finite/lineage.hpp"

namespace gpucheck {

// Has what the device writes examined, and keeps each buffer's latest `Version` in its notes.
class Examiner {
 public:
  // Called with each answer about an array that was written.
  using OnAnswer = std::function<void(const Version&, const AllocationPtr&)>;

  Examiner(const Checker& check, OnAnswer on_answer) : check_(check), on_answer_(std::move(on_answer)) {}

  // Returns what that is likely to cost.
  Seconds examine(Deed deed, std::span<const Computed::Side> sides, Queue queue);
  // For one that is all of an upload, and was counted by the caller.
  void take(Deed deed, const AllocationPtr& buffer, const Census& census);

  // For work that is not examined.
  void forget(const Allocation& buffer) const { buffer.notes.take<std::shared_ptr<Version>>(); }
  void forget_all() { ++epoch_; }

  std::shared_ptr<Version> version_of(const Allocation& buffer) const;

 private:
  struct Question {
    AllocationPtr buffer;
    std::shared_ptr<Version> version;
    Job job;
    std::vector<Version::Input> earlier;  // what an output held before
  };
  using SharedInputs = std::shared_ptr<const std::vector<Version::Input>>;

  std::shared_ptr<Version> new_version(const Allocation& buffer, std::shared_ptr<const Deed> deed) const;
  void ask(std::vector<Question> questions, const SharedInputs& inputs, Queue queue);
  void answer(const Question& question, const Census& census, std::span<const Version::Input> inputs);

  const Checker& check_;
  OnAnswer on_answer_;
  uint64_t epoch_ = 1;
  SiteTable<uint64_t> finite_runs_;
  std::shared_ptr<const Birth> overflow_;  // the latest, from a place that had been finite
  std::deque<std::weak_ptr<ScanTicket>> tickets_;
};

}  // namespace gpucheck
