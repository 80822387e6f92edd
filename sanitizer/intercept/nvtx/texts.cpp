#include "intercept/nvtx/texts.hpp"

#include <cstring>
#include <unordered_map>

#include "engine/base/guarded.hpp"

namespace gpucheck::nvtx {
namespace {

constexpr size_t kMaxNameBytes = 256;
constexpr size_t kMaxHandles = 1 << 16;  // a program may register a new string on every step

struct Handles {
  std::unordered_map<const void*, std::string> names;
};

}  // namespace

std::string text_of(const char* text) { return text != nullptr ? std::string(text, strnlen(text, kMaxNameBytes)) : ""; }

std::string text_of(const wchar_t* text) {
  std::string utf8;
  for (; text != nullptr && *text != 0 && utf8.size() < kMaxNameBytes; ++text) {
    const auto point = static_cast<uint32_t>(*text);
    const int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    utf8 += static_cast<char>(more == 0 ? point : 0xFF80U >> more | point >> 6 * more);
    for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) utf8 += static_cast<char>(0x80 | (point >> shift & 0x3F));
  }
  return utf8;
}

std::string text_of(int32_t type, const nvtxMessageValue_t& message) {
  switch (type) {
    case NVTX_MESSAGE_TYPE_ASCII: return text_of(message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return text_of(message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED: return name_of_handle(message.registered);
    default: return {};
  }
}

std::string text_of(const nvtxEventAttributes_t* event) {
  return event != nullptr ? text_of(event->messageType, event->message) : "";
}

bool remember_handle(const void* handle, std::string name) {
  return process_wide<Handles>().with([&](Handles& handles) {
    if (handles.names.size() >= kMaxHandles) return false;
    handles.names[handle] = std::move(name);
    return true;
  });
}

std::string name_of_handle(const void* handle) {
  return process_wide<Handles>().with([&](const Handles& handles) {
    const auto known = handles.names.find(handle);
    return known != handles.names.end() ? known->second : "";
  });
}

}  // namespace gpucheck::nvtx
