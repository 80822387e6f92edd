#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/backend.hpp"
#include "core/ranges.hpp"

namespace gpucheck {

// Scans and traces whose results have yet to be judged. Only `empty` is thread-safe.
class PendingWork {
 public:
  // `judge` gets false if the work will never finish.
  void add(const Backend* backend, std::shared_ptr<Ticket> ticket, std::function<void(bool finished)> judge) {
    items_.push_back({backend, std::move(ticket), std::move(judge), current_ranges()});
    count_ = items_.size();
  }

  bool empty() const { return count_.load(std::memory_order_relaxed) == 0; }

  // Cheap enough for every call: it stops at the first that is not ready.
  void judge_oldest() {
    while (!items_.empty() && items_.front().ticket->ready()) {
      const Item item = std::move(items_.front());
      items_.pop_front();
      count_ = items_.size();
      item.judge(true);
    }
  }

  // Judges all that is ready, and gives up on the rest of `failed`.
  void judge_all(const Backend* failed = nullptr) {
    std::deque<Item> items;
    items.swap(items_);
    for (Item& item : items) {
      const bool ready = item.ticket->ready();
      if (ready || item.backend == failed) {
        item.judge(ready);
      } else {
        items_.push_back(std::move(item));
      }
    }
    count_ = items_.size();
  }

  // After fork, the device and its tickets belong to the parent: not even their destructors may run.
  void abandon() {
    (new std::deque<Item>)->swap(items_);
    count_ = 0;
  }

 private:
  struct Item {
    const Backend* backend;
    std::shared_ptr<Ticket> ticket;
    std::function<void(bool)> verdict;
    Ranges ranges;

    void judge(bool finished) const {
      const RangesAsThen as_then(ranges);
      verdict(finished);
    }
  };

  std::deque<Item> items_;
  std::atomic<size_t> count_{0};
};

}  // namespace gpucheck
