// A system call that is handed device memory raises no signal. It fails with EFAULT, which few programs look at.
#undef _FORTIFY_SOURCE
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "engine/base/hook_scope.hpp"
#include "engine/base/host_activity.hpp"
#include "engine/base/real_symbols.hpp"
#include "intercept/the_engine.hpp"

namespace gpucheck {
namespace {

void explain_bad_address(const char* function, const void* buffer) {
  Engine* engine = engine_in_use;
  if (errno != EFAULT || engine == nullptr || HookScope::active()) return;
  const HookScope scope;
  if (const std::optional<Allocation> there = engine->locate(address_of(buffer)))
    engine->tell(
        HostAccess{fmt::format("{} was given", function), address_of(buffer), *there, engine->stacks.capture()});
  errno = EFAULT;
}

// The kernel would refuse a page that is closed to catch a race, and raise no signal.
[[gnu::always_inline]] inline void prepare(const void* buffer, size_t bytes, bool writes_buffer) {
  Engine* engine = engine_in_use;
  if (engine == nullptr || HookScope::active()) return;
  host_activity::note(__builtin_return_address(0));
  if (!engine->lock_free.is_closed({address_of(buffer), bytes})) return;
  const HookScope scope;
  engine->tell(ClosedPageTouched{{address_of(buffer), bytes}, writes_buffer, engine->stacks.capture()});
}

ssize_t checked(const char* function, const void* buffer, ssize_t result) {
  if (result < 0) explain_bad_address(function, buffer);
  return result;
}

// The kernel may carry out the parts before a bad one and report success, as it does for a file stream's buffer. The
// caller then tries the rest, which fails.
ssize_t checked_parts(const char* function, const iovec* parts, int count, ssize_t result) {
  for (int i = 0; result < 0 && errno == EFAULT && parts != nullptr && i < count; ++i) {
    explain_bad_address(function, parts[i].iov_base);
  }
  return result;
}

constinit Next<ssize_t(int, void*, size_t)> next_read{"read"};
constinit Next<ssize_t(int, const void*, size_t)> next_write{"write"};
constinit Next<ssize_t(int, void*, size_t, off_t)> next_pread{"pread64"};
constinit Next<ssize_t(int, const void*, size_t, off_t)> next_pwrite{"pwrite64"};
constinit Next<ssize_t(int, const iovec*, int)> next_readv{"readv"};
constinit Next<ssize_t(int, const iovec*, int)> next_writev{"writev"};
constinit Next<ssize_t(int, void*, size_t, int)> next_recv{"recv"};
constinit Next<ssize_t(int, const void*, size_t, int)> next_send{"send"};
constinit Next<size_t(void*, size_t, size_t, FILE*)> next_fread{"fread"};
constinit Next<size_t(const void*, size_t, size_t, FILE*)> next_fwrite{"fwrite"};

// Signal handlers call these, and dlsym is not safe there.
[[gnu::constructor]] void resolve_early() {
  next_read.get();
  next_write.get();
  next_send.get();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

GPUCHECK_EXPORT ssize_t read(int file, void* to, size_t bytes) {
  prepare(to, bytes, true);
  return checked("read", to, next_read(file, to, bytes));
}

GPUCHECK_EXPORT ssize_t write(int file, const void* from, size_t bytes) {
  prepare(from, bytes, false);
  return checked("write", from, next_write(file, from, bytes));
}

GPUCHECK_EXPORT ssize_t pread(int file, void* to, size_t bytes, off_t offset) {
  prepare(to, bytes, true);
  return checked("pread", to, next_pread(file, to, bytes, offset));
}

GPUCHECK_EXPORT ssize_t pwrite(int file, const void* from, size_t bytes, off_t offset) {
  prepare(from, bytes, false);
  return checked("pwrite", from, next_pwrite(file, from, bytes, offset));
}

GPUCHECK_EXPORT ssize_t pread64(int, void*, size_t, off64_t) __attribute__((alias("pread")));
GPUCHECK_EXPORT ssize_t pwrite64(int, const void*, size_t, off64_t) __attribute__((alias("pwrite")));

GPUCHECK_EXPORT ssize_t readv(int file, const iovec* parts, int count) {
  for (int i = 0; parts != nullptr && i < count; ++i) prepare(parts[i].iov_base, parts[i].iov_len, true);
  return checked_parts("readv", parts, count, next_readv(file, parts, count));
}

GPUCHECK_EXPORT ssize_t writev(int file, const iovec* parts, int count) {
  for (int i = 0; parts != nullptr && i < count; ++i) prepare(parts[i].iov_base, parts[i].iov_len, false);
  return checked_parts("writev", parts, count, next_writev(file, parts, count));
}

GPUCHECK_EXPORT ssize_t recv(int socket, void* to, size_t bytes, int flags) {
  prepare(to, bytes, true);
  return checked("recv", to, next_recv(socket, to, bytes, flags));
}

GPUCHECK_EXPORT ssize_t send(int socket, const void* from, size_t bytes, int flags) {
  prepare(from, bytes, false);
  return checked("send", from, next_send(socket, from, bytes, flags));
}

GPUCHECK_EXPORT size_t fread(void* to, size_t size, size_t count, FILE* file) {
  prepare(to, size * count, true);
  const size_t done = next_fread(to, size, count, file);
  if (done < count && size != 0) explain_bad_address("fread", to);
  return done;
}

GPUCHECK_EXPORT size_t fwrite(const void* from, size_t size, size_t count, FILE* file) {
  prepare(from, size * count, false);
  const size_t done = next_fwrite(from, size, count, file);
  if (done < count && size != 0) explain_bad_address("fwrite", from);
  return done;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpucheck
