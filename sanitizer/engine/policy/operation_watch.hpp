// Operations whose operands are declared, so that scanning them is exact and needs no trace.
#pragma once

#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "engine/checks/operand.hpp"
#include "engine/policy/traffic.hpp"

namespace gpucheck {

struct Operation {
  std::string_view name;
  std::span<const Operand> operands;
  Queue queue;
  bool is_blas = false;  // its operands are numbers, with no padding, and it writes all that it declares
  bool is_emulated = false;
  bool is_paid = false;     // the budget has already been charged for its scans
  bool is_partial = false;  // it may use more than its operands
};

class OperationWatch {
 public:
  enum class Outcome { faulty, scanned, unscanned };

  OperationWatch(Session& session, Traffic& traffic) : session_(session), traffic_(traffic) {}

  // Call it before the operation's work is queued.
  Outcome check(const Operation& operation, const Stack* stack);

  // Checks the red zones of what this thread's last operation on an emulated device wrote.
  void verify_emulated_outputs();

  // Waits for the queue.
  uint64_t unwritten_bytes(const Extent& extent, Queue queue);

 private:
  struct Input {
    Operand operand;
    AllocationPtr buffer;
    uint32_t generation;
    const Stack* written_at;
    CastPoison cast_poison;
  };

  // Null if the operand is at fault, which it reports. `held` keeps alive what the allocation map does not list.
  Allocation* buffer_of(const Operation& operation, const Operand& operand, const Stack* stack, AllocationPtr& held,
                        bool& faulty);
  bool scan(const Operation& operation, std::vector<Input> inputs, const Stack* stack, uint64_t launch);

  Session& session_;
  Traffic& traffic_;
  std::unordered_map<std::thread::id, std::vector<AllocationPtr>> emulated_outputs_;
  SiteTable<SiteTurn> sites_;
};

}  // namespace gpucheck
