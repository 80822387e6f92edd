#include <memory>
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
std::shared_ptr<void> make_check<"uninit-upload"_check>(const Checker& checker) {
  return listening<UninitUpload>(checker);
}

}  // namespace gpucheck
