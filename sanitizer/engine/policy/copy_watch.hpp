// Copies and memsets.
#pragma once

#include <map>
#include <unordered_map>

#include "engine/policy/traffic.hpp"

namespace gpucheck {

class CopyWatch {
 public:
  using Plan = CopyPlan;

  CopyWatch(Session& session, Traffic& traffic) : session_(session), traffic_(traffic) {}

  // Checks the two sides. It queues nothing, so it also serves for the copies of a graph.
  Plan plan(const Copy& copy, const Stack* stack);
  // Call these around the copy; a graph calls both after it, as poison that is there then was there before.
  void before(Plan& plan);
  void after(Plan& plan);

  // A graph keeps only the address of a copy's host side, so this keeps what was there. A capture calls the first.
  void captured(const Copy& copy);
  void taken_by_graph(Copy& copy);
  void heap_block_freed(const Extent& block, const Stack* stack);

 private:
  CopyPlace place_of(const CopySide& side);
  AllocationPtr host_buffer_of(const Copy& copy);
  void scan_download(Plan& plan, std::unique_lock<std::mutex>& lock);
  void scan_destination(const Plan& plan);
  void judge_download(const Plan& plan, const ScanResult& scan, const Extent& scanned);
  bool takes_turn(const Plan& plan);
  void check_upload(Plan& plan);
  void judge_upload(const Plan& plan, const ScanResult& scan, const Extent& scanned);

  Session& session_;
  Traffic& traffic_;
  std::map<Address, AllocationPtr> captured_;
  std::vector<std::weak_ptr<Allocation>> heap_blocks_;
  std::unordered_map<const Stack*, SiteTurn> sites_;
};

}  // namespace gpucheck
