#include "device_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/byte_reader.hpp"

namespace gpucheck::doctor {
namespace {

// The magic number, version 1 and a header of 16 bytes.
constexpr std::string_view kFatBinaryStart{"\x50\xED\x55\xBA\x01\x00\x10\x00", 8};
constexpr uint16_t kPtx = 1;
constexpr uint16_t kCubin = 2;
constexpr uint64_t kExactGpuFlag = 1 << 20;
constexpr uint64_t kFamilyFlag = 1 << 21;
constexpr uint32_t kMaxCapability = 9999;

// NVIDIA does not document this. The tests check it against what nvcc writes.
struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes;
  uint32_t options_offset;
  uint16_t code_minor;
  uint16_t code_major;
  uint32_t capability;
  uint32_t name_offset;
  uint32_t name_bytes;
  uint64_t flags;
};

// PTX 8.2 came with CUDA 12.2, and so on, but for two releases that shared 8.5 and shifted the rest of that series.
CudaVersion driver_for_ptx(int major, int minor) { return {major + 4, major == 8 && minor > 5 ? minor + 1 : minor}; }

// Format 8 came for Blackwell in CUDA 12.8, and for older GPUs in 13. Only uncompressed cubins name their toolkit.
int toolkit_of_cubin(const EntryHeader& entry, std::string_view cubin) {
  if (entry.code_minor < 8) return 0;
  if (entry.capability < 100) return 13;
  constexpr std::string_view kNote = "Cuda compilation tools, release ";
  int major = 12;
  if (const size_t note = entry.compressed_bytes == 0 ? cubin.find(kNote) : cubin.npos; note != cubin.npos) {
    std::from_chars(cubin.data() + note + kNote.size(), cubin.data() + cubin.size(), major);
  }
  return major;
}

void add_entries(report::ByteReader entries, DeviceCode& code) {
  while (!entries.at_end()) {
    const auto entry = report::ByteReader(entries).read<EntryHeader>();
    if (entry.header_bytes < sizeof entry) return;
    entries.take(entry.header_bytes);
    const std::string_view payload = entries.take(entry.payload_bytes);
    if ((entry.kind != kPtx && entry.kind != kCubin) || entry.capability > kMaxCapability) continue;

    Architecture architecture{entry.kind == kPtx, static_cast<int>(entry.capability)};
    if (entry.flags & kExactGpuFlag) architecture.variant = 'a';
    if (entry.flags & kFamilyFlag) architecture.variant = 'f';
    if (architecture.is_ptx) architecture.needs = driver_for_ptx(entry.code_major, entry.code_minor);
    if (!code.architectures.insert(architecture).second) continue;
    code.toolkit_major =
        std::max(code.toolkit_major, architecture.is_ptx ? architecture.needs.major : toolkit_of_cubin(entry, payload));
  }
}

}  // namespace

std::string CudaVersion::text() const { return fmt::format("{}.{}", major, minor); }

bool Architecture::suits(int gpu_capability) const {
  if (variant == 'a') return gpu_capability == capability;
  const bool crosses_generations = is_ptx && variant == 0;
  return gpu_capability >= capability && (crosses_generations || gpu_capability / 10 == capability / 10);
}

void DeviceCode::scan(std::string_view bytes) {
  for (size_t start = 0; (start = bytes.find(kFatBinaryStart)) != bytes.npos;) {
    bytes.remove_prefix(start + kFatBinaryStart.size());
    try {
      report::ByteReader reader(bytes);
      const std::string_view entries = reader.take(reader.read<uint64_t>());
      bytes = reader.rest();
      add_entries(report::ByteReader(entries), *this);
    } catch (const report::MalformedData&) {
      continue;
    }
  }
}

std::string DeviceCode::text() const {
  std::vector<std::string> names;
  for (const Architecture& each : architectures) {
    std::string name = fmt::format("{}_{}", each.is_ptx ? "compute" : "sm", each.capability);
    if (each.variant != 0) name += each.variant;
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace gpucheck::doctor
