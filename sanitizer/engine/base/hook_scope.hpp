#pragma once

namespace gpucheck {

// The engine calls the driver, malloc and write too. A hook that finds itself inside another only forwards.
class HookScope {
 public:
  HookScope() : nested_(inside) { inside = true; }
  ~HookScope() { inside = nested_; }
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;

  bool nested() const { return nested_; }
  static bool active() { return inside; }

 private:
  // With this model, reading it never calls malloc.
  [[gnu::tls_model("initial-exec")]] static inline thread_local bool inside = false;
  bool nested_;
};

}  // namespace gpucheck
