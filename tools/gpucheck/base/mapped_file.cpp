#include "base/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptor.hpp"

namespace gpucheck::report {

MappedFile::MappedFile(const std::string& path, Access access) {
  const bool writable = access == Access::read_write;
  // Paths come from debug information, and opening a FIFO or a device could block or have effects.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return;
  const Descriptor file(open(path.c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC));
  const auto size = static_cast<size_t>(status.st_size);
  void* data = mmap(nullptr, size, writable ? PROT_READ | PROT_WRITE : PROT_READ, writable ? MAP_SHARED : MAP_PRIVATE,
                    file.get(), 0);
  if (data == MAP_FAILED) return;
  data_ = data;
  size_ = size;
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
}

}  // namespace gpucheck::report
