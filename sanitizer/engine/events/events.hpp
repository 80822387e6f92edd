#pragma once

#include <array>
#include <boost/mp11/algorithm.hpp>
#include <utility>
#include <vector>

#include "engine/events/failure.hpp"
#include "engine/events/faults.hpp"
#include "engine/events/inside.hpp"
#include "engine/events/memory.hpp"
#include "engine/events/sleep.hpp"

namespace gpucheck {

// Hands each event to those that have an `on` for it, in the order in which they began to listen.
template <class... Event>
class Dispatcher {
 public:
  template <class Listener>
  void add(Listener& listener) {
    (add_for<Event>(listener), ...);
  }

  template <class Given>
  Given&& publish(Given&& event) const {
    static_assert(kIndex<std::remove_cvref_t<Given>> < sizeof...(Event), "This event is missing from the list below.");
    for (const auto& [listener, call] : calls_[kIndex<std::remove_cvref_t<Given>>]) call(listener, &event);
    return std::forward<Given>(event);
  }

  // Work whose results nobody listens for need not be done.
  template <class... Wanted>
  bool wanted() const {
    return (... || !calls_[kIndex<Wanted>].empty());
  }

 private:
  struct Call {
    void* listener;
    void (*call)(void* listener, void* event);
  };

  template <class One>
  static constexpr size_t kIndex = boost::mp11::mp_find<boost::mp11::mp_list<Event...>, One>::value;

  template <class One, class Listener>
  void add_for(Listener& listener) {
    if constexpr (requires(One & event) { listener.on(event); }) {
      calls_[kIndex<One>].push_back(
          {&listener, [](void* self, void* event) { static_cast<Listener*>(self)->on(*static_cast<One*>(event)); }});
    }
  }

  std::array<std::vector<Call>, sizeof...(Event)> calls_;
};

using Events =
    Dispatcher<RedZoneWanted, Allocating, BlockAllocating, VariableFound, Allocated, Described, Freeing, FreeFailed,
               BadFree, Retiring, Freed, HeapBlockFreed, QuarantineGivesWay, MemoryGone, TakenByEngine, LastLook,
               GraphTakesCopy, GraphLaunching, GraphLaunched, CaptureBegins, CopyBegins, CopyQueued, FlightBegan,
               FlightsCrossed, FlightEnded, Operation, OperationEnded, Computed, ProductCall, HostWork, WorkQueued,
               BufferUsed, Launching, TraceBegins, TraceEnded, Waited, StreamWaits, StreamDestroyed, EventCall,
               KernelFault, InsideFault, HeapCounted, PoisonLoaded, FreedArgument, OperandFault, CopyFault, HostAccess,
               ClosedPageTouched, PoisonUploaded, PoisonDownloaded, PoisonInOperand, PoisonInTensorMap, Rewritten,
               RedZoneChanged, FreedMemoryChanged, Failure, Aftermath, DeviceFailed, DeviceOpened, Heartbeat,
               DeviceSettled, ContextEnded, ContextEnding, ProgramBegins, ProgramEnds, Forked, UsageWanted,
               AdviceWanted, DuplicatesWanted, PoolEnded, Alerted, WatchEnds, CatchUp, FellAsleep, WorkMissed,
               CallEnded, ManagedOpens, ManagedRace, ManagedPoisonRead>;

}  // namespace gpucheck
