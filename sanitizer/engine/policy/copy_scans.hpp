#pragma once

#include <functional>
#include <unordered_map>

#include "engine/policy/flights.hpp"

namespace gpucheck {

// Looks for poison in what crosses between the host and a device, on whichever side is cheaper.
class CopyScans : Policy {
 public:
  CopyScans(const Policy& policy, Flights& flights) : Policy(policy), flights_(flights) {}

  // The first is for before the copy. It may leave the work to the second, after it.
  void scan_download(CopyPlan& plan);
  void scan_destination(const CopyPlan& plan);
  void scan_upload(CopyPlan& plan);

 private:
  bool takes_turn(const CopyPlan& plan);
  void scan_on_device(CopyPlan& plan, const Job& job, std::function<void(const CopyPlan&, const ScanResult&)> read);
  void read_download(const CopyPlan& plan, const ScanResult& scan, const Extent& scanned);
  void read_upload(const CopyPlan& plan, const ScanResult& scan, const Extent& scanned);

  Flights& flights_;
  std::unordered_map<const Stack*, SiteTurn> sites_;
};

}  // namespace gpucheck
