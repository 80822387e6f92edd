#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "engine/base/ranges.hpp"
#include "engine/findings/reporter.hpp"
#include "engine/probes/backend.hpp"

namespace gpucheck {

// Scans and traces whose results have yet to be judged. Only `empty` is thread-safe.
class PendingWork {
 public:
  explicit PendingWork(Sink& sink) : sink_(sink) {}

  // `judge` gets false if the work will never finish. It counts as unfinished until it has been judged, so that even a
  // process which ends without warning leaves a true count.
  void add(const Backend* backend, std::shared_ptr<Ticket> ticket, std::function<void(bool finished)> judge) {
    Tally::Cell& unfinished = sink_.tally()[Counter::checks_unfinished];
    ++unfinished;
    push({backend, std::move(ticket), std::move(judge), current_ranges(), &unfinished});
  }

  // The same for work without which no fault is missed.
  void add_optional(const Backend* backend, std::shared_ptr<Ticket> ticket, std::function<void(bool finished)> judge) {
    push({backend, std::move(ticket), std::move(judge), current_ranges(), nullptr});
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
    Tally::Cell* unfinished;

    void judge(bool finished) const {
      const RangesAsThen as_then(ranges);
      verdict(finished);
      if (finished && unfinished != nullptr) --*unfinished;
    }
  };

  void push(Item item) {
    items_.push_back(std::move(item));
    count_ = items_.size();
  }

  Sink& sink_;

  std::deque<Item> items_;
  std::atomic<size_t> count_{0};
};

}  // namespace gpucheck
