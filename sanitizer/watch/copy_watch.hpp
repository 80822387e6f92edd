// Copies and memsets.
#pragma once

#include <unordered_map>

#include "checks/bad_copy.hpp"
#include "core/session.hpp"

namespace gpucheck {

struct Copy {
  CopySide to;
  CopySide from;
  bool is_memset = false;
  bool blocking = false;     // the program may reuse both sides, on any stream, once the call returns
  bool deferred = false;     // even a pageable source is read later, in stream order
  bool is_emulated = false;  // `after` is called before the bytes move
  Queue queue;
};

class CopyWatch {
 public:
  struct Plan {
    Copy copy;
    const Stack* stack = nullptr;
    CopyPlace to;
    CopyPlace from;
    bool faulty = false;  // and reported
    // The driver would have refused it but for the red zone or the quarantine, so the engine must.
    bool refused = false;
    std::shared_ptr<ScanTicket> scan;

    bool is_download() const;
  };

  explicit CopyWatch(Session& session) : session_(session) {}

  // Checks the two sides. It queues nothing, so it also serves for the copies of a graph.
  Plan plan(const Copy& copy, const Stack* stack);
  // Call these around the copy; a graph calls both after it, as poison that is there then was there before.
  void before(Plan& plan);
  void after(Plan& plan);

 private:
  CopyPlace place_of(const CopySide& side);
  bool takes_turn(const Plan& plan);
  void check_upload(Plan& plan);
  void judge_upload(const Plan& plan, const ScanResult& scan, const Extent& scanned);

  Session& session_;
  std::unordered_map<const Stack*, SiteTurn> sites_;
};

}  // namespace gpucheck
