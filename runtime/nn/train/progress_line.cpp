#include "train/progress_line.hpp"

#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace gpucheck::nn::detail {
namespace {

bool can_redraw(std::FILE* out) {
  const char* const terminal = std::getenv("TERM");
  return isatty(fileno(out)) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ProgressLine::ProgressLine(std::string label, std::FILE* out, Clock::time_point now)
    : label_(std::move(label)), out_(can_redraw(out) ? out : nullptr), due_(now + std::chrono::seconds(1)) {}

ProgressLine::~ProgressLine() {
  if (!shown_) return;
  std::fputs("\r\x1b[K", out_);
  std::fflush(out_);
}

void ProgressLine::show(size_t done, size_t samples, Clock::time_point now) {
  if (out_ == nullptr || now < due_) return;
  std::fprintf(out_, "\r%s: %zu of %zu samples\x1b[K", label_.c_str(), done, samples);
  std::fflush(out_);
  shown_ = true;
  due_ = now + std::chrono::milliseconds(250);
}

}  // namespace gpucheck::nn::detail
