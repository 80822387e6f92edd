// One traced launch, from the table of memory that it is given to the findings and lessons that it leaves.
#pragma once

#include <memory>

#include "engine/checks/kernel_access.hpp"
#include "engine/policy/error_watch.hpp"
#include "engine/policy/flight_watch.hpp"
#include "engine/policy/session.hpp"
#include "engine/policy/signature.hpp"

namespace gpucheck {

class TraceWatch {
 public:
  TraceWatch(Session& session, ErrorWatch& errors, FlightWatch& flights)
      : session_(session), errors_(errors), flights_(flights) {}

  // False if nothing was launched. Call it without the session's lock, on a shape that holds its buffers.
  bool trace(const Launch& launch, Launcher& launcher, const LaunchShape& shape, Signature& signature,
             const Stack* stack, uint64_t number, Stamp stamp, bool on_budget);

  struct Crash {
    const Stack* launch = nullptr;  // the traced launch that did not end, if there is one
    bool explained = false;
  };
  // Judges what the traces under way on a failed device had recorded. Call it with the lock held.
  Crash device_failed(const Backend& backend, LaunchEnd end);

 private:
  struct Trace {
    TracedLaunch launch;
    std::vector<LaunchOperand> operands;  // `launch` holds their buffers
    std::vector<std::pair<std::string, const Stack*>> capture_sites;
    std::vector<const Stack*> written_at;
    std::shared_ptr<TraceTicket> ticket;
    Signature* signature;
    Stamp stamp;
    Clock::time_point started;
    bool on_budget;
    bool saw_tensor_loads = false;
    std::shared_ptr<FlightWatch::UnknownLaunch> first_run;
  };

  std::vector<TraceRegion> snapshot(const LaunchShape& shape, Trace& trace);
  enum class Poison { none, in_runs, scattered };

  ExtraPatches extra_patches(const Launch& launch, const Launcher& launcher, const LaunchShape& shape,
                             bool library_kernel);
  Poison poison_in(Queue queue, const LaunchShape& shape, bool (*is_wanted)(const LaunchOperand&));
  void check_tensor_maps(const Launch& launch, const std::shared_ptr<Trace>& trace);
  void judge(Trace& trace, bool finished);
  void report(const Trace& trace, const TraceResult& result, AccessFault fault);
  void learn(const Trace& trace, const TraceResult& result);

  Session& session_;
  ErrorWatch& errors_;
  FlightWatch& flights_;
  LaunchEnd failure_ = LaunchEnd::other_failure;
  Crash crash_;
};

}  // namespace gpucheck
