#include "report/stack_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "report/frame_role.hpp"
#include "report/function_name.hpp"
#include "report/mapped_file.hpp"

namespace gpucheck::report {
namespace {

constexpr size_t kMaxNameWidth = 100;
constexpr size_t kMaxSourceWidth = 160;
constexpr size_t kMaxUserFrames = 16;
constexpr size_t kLibraryFramesWithoutUser = 4;

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Relative to the working folder where possible, as a compiler would print it.
std::string short_path(const std::string& path) {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error).string() + '/';
  return !error && path.starts_with(here) ? path.substr(here.size()) : path;
}

std::string place_of(const Frame& frame) {
  if (frame.line) return fmt::format("{}:{}", printable(short_path(frame.file)), frame.line);
  if (frame.device) return fmt::format("+{:#x}", frame.offset);
  if (frame.module.empty()) return fmt::format("{:#x}", frame.offset);
  return fmt::format("{}+{:#x}", printable(file_name(frame.module)), frame.offset);
}

std::string source_line(const Frame& frame) {
  const MappedFile file(frame.file);
  std::string_view text = file.bytes();
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (uint32_t line = 1; line < frame.line; ++line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return "";
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  const size_t first = text.find_first_not_of(" \t\r");
  if (first == std::string_view::npos) return "";
  std::string line(text.substr(first, text.find_last_not_of(" \t\r") + 1 - first));
  std::ranges::replace(line, '\t', ' ');
  return printable(line, kMaxSourceWidth);
}

std::string frame_line(size_t number, const Frame& frame, const Palette& palette) {
  const std::string name = printable(bare_name(frame.function), kMaxNameWidth);
  return fmt::format("    #{} {}{}{}\n", number, name.empty() ? "" : palette.strong(name) + " ",
                     palette.place(place_of(frame)), frame.device ? palette.faint(" (on the device)") : "");
}

// Named for its outermost frame, which is what the user called.
std::string folded_line(const std::vector<const Frame*>& frames, const Palette& palette) {
  const Frame& entry = *frames.back();
  const bool is_launch = std::ranges::any_of(
      frames, [](const Frame* frame) { return frame->function.find("__device_stub_") != std::string::npos; });
  const std::string name = is_launch                ? "the kernel launch"
                           : entry.function.empty() ? file_name(entry.module)
                                                    : bare_name(entry.function);
  const std::string count = counted(frames.size(), "library frame", "library frames");
  return "       " + palette.faint(fmt::format("{} ({})", printable(name, kMaxNameWidth), count)) + '\n';
}

// A stack with nothing of the user's would fold to one line, which tells too little.
std::vector<FrameRole> roles_to_show(const Stack& stack) {
  std::vector<FrameRole> roles = roles_of(stack);
  if (std::ranges::count(roles, FrameRole::user) == 0) {
    std::fill_n(roles.begin(), std::min(roles.size(), kLibraryFramesWithoutUser), FrameRole::user);
  }
  return roles;
}

}  // namespace

std::string stack_text(const Stack& stack, const Palette& palette) {
  const std::vector<FrameRole> roles = roles_to_show(stack);
  std::string text;
  std::vector<const Frame*> library_run;
  const auto fold = [&] {
    if (!library_run.empty()) text += folded_line(library_run, palette);
    library_run.clear();
  };
  size_t shown = 0;
  std::array<bool, 2> quoted{};  // on the host, and on the device
  for (size_t i = 0; i < stack.size(); ++i) {
    const Frame& frame = stack[i];
    if (i > 0 && stack[i - 1].device != frame.device) fold();
    if (roles[i] == FrameRole::library) library_run.push_back(&frame);
    if (roles[i] != FrameRole::user) continue;
    fold();
    if (shown == kMaxUserFrames) {
      return text + "       " + palette.faint(counted(stack.size() - i, "more frame", "more frames")) + '\n';
    }
    text += frame_line(shown++, frame, palette);
    if (frame.line && !std::exchange(quoted[frame.device], true)) {
      const std::string source = source_line(frame);
      if (!source.empty())
        text += fmt::format("       {} {}\n", palette.faint(fmt::format("{} |", frame.line)), source);
    }
  }
  fold();
  return text;
}

std::string main_place(const Stack& stack) {
  const std::vector<FrameRole> roles = roles_to_show(stack);
  const Frame* best = nullptr;
  for (size_t i = 0; i < stack.size(); ++i) {
    if (roles[i] != FrameRole::user) continue;
    if (stack[i].line) return place_of(stack[i]);
    if (!best || best->device) best = &stack[i];
  }
  return best ? place_of(*best) : "";
}

}  // namespace gpucheck::report
