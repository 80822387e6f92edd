#include <vector>

#include "engine/checks/unwritten_copy.hpp"

namespace gpucheck {
namespace {

struct UninitUpload : Checker {
  void on(const PoisonUploaded& upload) {
    reporter.report(
        unwritten_copy(*this, upload,
                       "write every element before the upload, allocate the array zeroed (calloc, std::vector, "
                       "zeros), or copy only the part that is in use."));
  }
};

}  // namespace

template <>
CheckMaker make_check<"uninit-upload"_check> = listening<UninitUpload>;

}  // namespace gpucheck
