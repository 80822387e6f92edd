// The few driver calls that the probe makes. They are declared here so that it builds without a toolkit.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace gpucheck::probe {

struct StepFailure : std::runtime_error {
  explicit StepFailure(const std::string& message, int driver_status = 0)
      : std::runtime_error(message), status(driver_status) {}

  int status;
};

// A library's C functions that return a status. The arguments must have the parameters' exact types.
class Library {
 public:
  explicit Library(const char* name) : handle_(dlopen(name, RTLD_NOW)) {
    if (handle_ == nullptr) throw StepFailure(dlerror());
  }

  template <class... Arguments>
  int attempt(const char* function, Arguments... arguments) const {
    void* address = dlsym(handle_, function);
    if (address == nullptr) throw StepFailure(std::string("the library has no function ") + function);
    return reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
  }

  void* handle() const { return handle_; }

 private:
  void* handle_;
};

class Driver : public Library {
 public:
  Driver() : Library("libcuda.so.1") {}

  template <class... Arguments>
  void call(const char* function, Arguments... arguments) const {
    const int status = attempt(function, arguments...);
    if (status == 0) return;
    const char* name = nullptr;
    attempt("cuGetErrorName", status, &name);
    throw StepFailure(std::string(function) + " failed with " + (name ? name : "error " + std::to_string(status)),
                      status);
  }
};

}  // namespace gpucheck::probe
