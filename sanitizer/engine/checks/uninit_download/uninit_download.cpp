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
CheckMaker make_check<"uninit-download"_check> = listening<UninitDownload>;

}  // namespace gpucheck
