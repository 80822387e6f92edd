// Follows the bytes that cross between the host and a device, to find those that need not have.
#pragma once

#include <deque>
#include <unordered_map>

#include "engine/policy/copy.hpp"
#include "engine/policy/copy_record.hpp"
#include "engine/policy/site_span.hpp"

namespace gpucheck {

// A copy is called redundant only when a hash of all its bytes says so. Call it with the session's lock held.
class ContentWatch {
 public:
  using Lock = std::unique_lock<std::mutex>;

  explicit ContentWatch(Session& session) : session_(session) {}

  // For uploads and downloads. They let go of the lock to queue a hash.
  void before(CopyPlan& plan, Lock& lock);
  void after(CopyPlan& plan, Lock& lock);

  static void was_read(Allocation& buffer) {
    for (const auto& record : buffer.copies) record->unread = false;
  }
  // `written` is empty if it could be any part. `replaced` is what is known to be overwritten without being read.
  void was_written(Allocation& buffer, const Extent& written, const Extent& replaced) {
    for (const auto& record : buffer.copies) {
      if (written.empty() || spans_meet(written, record->extent)) retire(buffer, *record, replaced, true);
    }
  }
  void was_freed(Allocation& buffer) {
    for (const auto& record : buffer.copies) retire(buffer, *record, buffer.whole(), false);
  }
  // A launch may have read memory that is not among its arguments.
  void unseen_launch() { ++unseen_launches_; }

  void advise(std::vector<Advice>& advice);
  void forget();

 private:
  using RecordPtr = std::shared_ptr<CopyRecord>;

  struct Count {
    uint64_t copies = 0;
    uint64_t bytes_each = 0;
    const Stack* first_sent_at = nullptr;
  };
  struct Site {
    SiteSpan span;
    SiteTurn turn;
    uint32_t burst = 0;
    uint64_t hashed = 0;
    uint64_t changes_in_a_row = 0;
    std::array<Count, kRedundancies> counts;
    std::deque<RecordPtr> latest;
  };

  bool takes_turn(const CopyPlan& plan, Site& site);
  void retire(const Allocation& buffer, CopyRecord& record, const Extent& replaced, bool changed);
  void judge(const RecordPtr& record, const RecordPtr& previous, std::optional<uint64_t> content_before);
  Count& count(const CopyRecord& record, Redundancy kind, const CopyRecord* earlier);

  Session& session_;
  std::unordered_map<const Stack*, Site> sites_;
  std::unordered_map<uint64_t, RecordPtr> by_content_;
  std::deque<uint64_t> contents_;  // oldest first
  uint64_t unseen_launches_ = 0;
  uint64_t last_download_bytes_ = 0;
};

}  // namespace gpucheck
