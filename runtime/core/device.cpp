#include "gpucheck/device.hpp"

#include <fmt/core.h>

#include <charconv>
#include <mutex>

#include "core/backend.hpp"

namespace gpucheck {

Device Device::cpu(int index, Location where) {
  if (index < 0 || index >= detail::kCpuDevices) {
    throw Error(fmt::format("there is no device cpu:{}; the last is cpu:{}.", index, detail::kCpuDevices - 1), where);
  }
  return {false, index};
}

Device Device::cuda(int index, Location where) {
  const detail::CudaCensus& census = detail::cuda_census();
  if (census.devices == 0) {
    throw Error(
        fmt::format("cuda:{} was asked for, but there is no GPU: {}. Use the device \"cpu\" to run without one.", index,
                    census.why_none),
        where);
  }
  if (index < 0 || index >= census.devices) {
    throw Error(fmt::format("there is no device cuda:{}; the last is cuda:{}.", index, census.devices - 1), where);
  }
  return {true, index};
}

Device Device::preferred() {
  const detail::CudaCensus& census = detail::cuda_census();
  if (census.devices > 0) return cuda();
  static std::once_flag said;
  std::call_once(said, [&] { fmt::print(stderr, "gpucheck: no GPU ({}); using the CPU device\n", census.why_none); });
  return cpu();
}

Device Device::named(std::string_view name, Location where) {
  if (name == "auto") return preferred();
  const std::string_view kind = name.substr(0, name.find(':'));
  int index = 0;
  bool well_formed = kind == "cpu" || kind == "cuda";
  if (well_formed && kind != name) {
    const char* const last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + kind.size() + 1, last, index);
    well_formed = error == std::errc{} && end == last;
  }
  if (!well_formed) throw Error(fmt::format("\"{}\" is not a device. Use auto, cpu, cuda or cuda:N.", name), where);
  return kind == "cpu" ? cpu(index, where) : cuda(index, where);
}

std::string Device::name() const {
  if (is_cuda_) return fmt::format("cuda:{}", index_);
  return index_ == 0 ? "cpu" : fmt::format("cpu:{}", index_);
}

size_t Device::free_bytes() const { return detail::backend_of(*this).free_bytes(); }

std::string Device::description() const { return fmt::format("{} ({})", name(), detail::backend_of(*this).model()); }

std::vector<Device> available_devices() {
  std::vector<Device> devices{Device::cpu()};
  for (int index = 0; index < detail::cuda_census().devices; ++index) devices.push_back(Device::cuda(index));
  return devices;
}

}  // namespace gpucheck
