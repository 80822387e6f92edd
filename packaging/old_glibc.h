/* What the sources use and glibc 2.28 lacks. */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#define SYS_pidfd_open 434

static inline pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }
