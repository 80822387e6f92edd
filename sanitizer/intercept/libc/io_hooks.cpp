// A system call that is handed device memory raises no signal. It fails with EFAULT, which few programs look at.
#undef _FORTIFY_SOURCE
#include <fmt/core.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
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
  const LockFree& state = engine->lock_free;
  const bool may_close_meanwhile = state.has_managed && state.tracked.may_hold(address_of(buffer));
  if (!may_close_meanwhile && !state.is_closed({address_of(buffer), bytes})) return;
  const HookScope scope;
  engine->tell(ClosedPageTouched{{address_of(buffer), bytes}, writes_buffer, engine->stacks.capture(), true});
}

[[gnu::always_inline]] inline void prepare_parts(const iovec* parts, size_t count, bool writes_buffers) {
  for (size_t i = 0; parts != nullptr && i < std::min<size_t>(count, UIO_MAXIOV); ++i)
    prepare(parts[i].iov_base, parts[i].iov_len, writes_buffers);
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
constinit Next<ssize_t(int, const iovec*, int, off_t)> next_preadv{"preadv64"};
constinit Next<ssize_t(int, const iovec*, int, off_t)> next_pwritev{"pwritev64"};
constinit Next<ssize_t(int, void*, size_t, int, sockaddr*, socklen_t*)> next_recvfrom{"recvfrom"};
constinit Next<ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t)> next_sendto{"sendto"};
constinit Next<ssize_t(int, msghdr*, int)> next_recvmsg{"recvmsg"};
constinit Next<ssize_t(int, const msghdr*, int)> next_sendmsg{"sendmsg"};
constinit Next<ssize_t(void*, size_t, unsigned)> next_getrandom{"getrandom"};
constinit Next<size_t(void*, size_t, size_t, FILE*)> next_fread{"fread"};
constinit Next<size_t(const void*, size_t, size_t, FILE*)> next_fwrite{"fwrite"};

// Signal handlers call these, and dlsym is not safe there.
[[gnu::constructor]] void resolve_early() {
  next_read.get();
  next_write.get();
  next_send.get();
  next_sendto.get();
  next_sendmsg.get();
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
  prepare_parts(parts, std::max(count, 0), true);
  return checked_parts("readv", parts, count, next_readv(file, parts, count));
}

GPUCHECK_EXPORT ssize_t writev(int file, const iovec* parts, int count) {
  prepare_parts(parts, std::max(count, 0), false);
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

GPUCHECK_EXPORT ssize_t preadv(int file, const iovec* parts, int count, off_t offset) {
  prepare_parts(parts, std::max(count, 0), true);
  return checked_parts("preadv", parts, count, next_preadv(file, parts, count, offset));
}

GPUCHECK_EXPORT ssize_t pwritev(int file, const iovec* parts, int count, off_t offset) {
  prepare_parts(parts, std::max(count, 0), false);
  return checked_parts("pwritev", parts, count, next_pwritev(file, parts, count, offset));
}

GPUCHECK_EXPORT ssize_t preadv64(int, const iovec*, int, off64_t) __attribute__((alias("preadv")));
GPUCHECK_EXPORT ssize_t pwritev64(int, const iovec*, int, off64_t) __attribute__((alias("pwritev")));

GPUCHECK_EXPORT ssize_t recvfrom(int socket, void* to, size_t bytes, int flags, sockaddr* sender, socklen_t* length) {
  prepare(to, bytes, true);
  return checked("recvfrom", to, next_recvfrom(socket, to, bytes, flags, sender, length));
}

GPUCHECK_EXPORT ssize_t sendto(int socket, const void* from, size_t bytes, int flags, const sockaddr* receiver,
                               socklen_t length) {
  prepare(from, bytes, false);
  return checked("sendto", from, next_sendto(socket, from, bytes, flags, receiver, length));
}

GPUCHECK_EXPORT ssize_t recvmsg(int socket, msghdr* message, int flags) {
  if (message != nullptr) prepare_parts(message->msg_iov, message->msg_iovlen, true);
  return next_recvmsg(socket, message, flags);
}

GPUCHECK_EXPORT ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  if (message != nullptr) prepare_parts(message->msg_iov, message->msg_iovlen, false);
  return next_sendmsg(socket, message, flags);
}

GPUCHECK_EXPORT ssize_t getrandom(void* to, size_t bytes, unsigned flags) {
  prepare(to, bytes, true);
  return checked("getrandom", to, next_getrandom(to, bytes, flags));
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
