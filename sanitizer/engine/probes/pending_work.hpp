#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "engine/base/ranges.hpp"
#include "engine/probes/backend.hpp"
#include "protocol/tally.hpp"

namespace gpucheck {

// Scans and traces whose answers have yet to be looked at.
class PendingWork {
 public:
  // Gets false if the work will never finish.
  using Reader = std::function<void(bool finished)>;

  explicit PendingWork(std::atomic<size_t>& size) : size_(size) {}

  // `unfinished`, if given, counts the work until it has been read, so that even a process which ends without warning
  // leaves a true count.
  void add(const Backend* backend, std::shared_ptr<Ticket> ticket, Reader reader, Tally::Cell* unfinished) {
    if (unfinished != nullptr) ++*unfinished;
    items_.push_back({backend, std::move(ticket), std::move(reader), current_ranges(), unfinished});
    size_ = items_.size();
  }

  // Cheap enough for every call: it stops at the first that is not ready.
  void collect_oldest() {
    while (!items_.empty() && items_.front().ticket->ready()) {
      const Item item = std::move(items_.front());
      items_.pop_front();
      size_ = items_.size();
      item.read(true);
    }
  }

  // Reads all that is ready, and gives up on the rest of `failed`.
  void collect(const Backend* failed = nullptr) {
    if (items_.empty()) return;
    for (Item& item : std::exchange(items_, {})) {
      const bool ready = item.ticket->ready();
      if (ready || item.backend == failed) {
        item.read(ready);
      } else {
        items_.push_back(std::move(item));
      }
    }
    size_ = items_.size();
  }

  // After fork, the device and its tickets belong to the parent: not even their destructors may run.
  void abandon() {
    (new std::deque<Item>)->swap(items_);
    size_ = 0;
  }

 private:
  struct Item {
    const Backend* backend;
    std::shared_ptr<Ticket> ticket;
    Reader reader;
    Ranges ranges;
    Tally::Cell* unfinished;

    void read(bool finished) const {
      const RangesAsThen as_then(ranges);
      reader(finished);
      if (finished && unfinished != nullptr) --*unfinished;
    }
  };

  std::deque<Item> items_;
  std::atomic<size_t>& size_;
};

}  // namespace gpucheck
