#include <memory>

#include "engine/checks/unwritten_copy.hpp"

namespace gpucheck {
namespace {

struct UninitDownload : Checker {
  void on(const PoisonDownloaded& download) {
    reporter.report(
        unwritten_copy(*this, download,
                       "check that the kernel's grid and bounds cover the whole buffer, clear it first, or copy "
                       "only the part that is in use."));
  }
};

}  // namespace

template <>
std::shared_ptr<void> make_check<"uninit-download"_check>(const Checker& checker) {
  return listening<UninitDownload>(checker);
}

}  // namespace gpucheck
