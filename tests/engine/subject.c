/* A program for the real engine to enter. Its arguments name steps, and it exits with 3 if a requirement fails. */
#define _GNU_SOURCE
#include <errno.h>
#include <gpucheck/gpucheck.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(3)))

enum { kBytes = 4000, kSlotBytes = 8192, kArenaBytes = 64 * kSlotBytes };

static int device;
static char* arena;

/* The program's addresses cannot be touched; the engine's view of them follows. */
static void add_device(void) {
  arena = mmap(NULL, 2 * kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(arena + kArenaBytes, kArenaBytes, PROT_READ | PROT_WRITE) == 0);
  device = gpucheck_add_device("test device", kArenaBytes);
}

static char* allocate(int slot) {
  if (arena == NULL) add_device();
  gpucheck_allocated(device, arena + slot * kSlotBytes, kBytes, gpucheck_red_zone_bytes(kBytes), NULL);
  return arena + slot * kSlotBytes;
}

static void upload(char* to, const void* from) {
  if (gpucheck_copying(device, to, from, kBytes, GPUCHECK_UPLOAD, NULL)) memcpy(to + kArenaBytes, from, kBytes);
}

static void read_in_kernel(const char* data) {
  const gpucheck_operand operand = {data, kBytes, 1, 0, GPUCHECK_READ};
  gpucheck_launch_begin(device, "reader", &operand, 1, NULL);
  gpucheck_launch_end();
}

static void use_slot(int slot) {
  static const char zeros[kBytes];
  char* data = allocate(slot);
  upload(data, zeros);
  read_in_kernel(data);
  REQUIRE(gpucheck_freeing(data, NULL));
}

static void correct(void) { use_slot(0); }

static void unwritten(void) {
  char* data = allocate(0);
  gpucheck_name(data, "weights");
  read_in_kernel(data);
  gpucheck_freeing(data, NULL);
}

static void leak(void) { allocate(1); }

static void queries(void) {
  char* data = allocate(0);
  REQUIRE(gpucheck_residency_of(data + kBytes - 1) == GPUCHECK_ON_DEVICE);
  REQUIRE(gpucheck_residency_of(&data) == GPUCHECK_UNTRACKED);
  REQUIRE(gpucheck_unwritten_bytes(data, kBytes, NULL) == kBytes);
  REQUIRE(gpucheck_freeing(data, NULL) && gpucheck_residency_of(data) == GPUCHECK_FREED);
  REQUIRE(gpucheck_counter("frees") == 1 && gpucheck_counter("no such key") == 0 && gpucheck_counter(NULL) == 0);
}

static void upload_from_realloc(void) {
  char *data = allocate(0), *host = realloc(calloc(1, kBytes / 2), kBytes);
  upload(data, host);
  free(host);
  gpucheck_freeing(data, NULL);
}

static void heap(void) {
  char* block = NULL;
  for (size_t bytes = 1, written = 0; bytes < (1 << 22); written = bytes, bytes = bytes * 3 / 2 + 1) {
    block = realloc(block, bytes);
    for (size_t i = 0; i < written; ++i) REQUIRE(block[i] == 'x');
    memset(block, 'x', bytes);
  }
  volatile size_t too_much = SIZE_MAX;
  REQUIRE(malloc(too_much) == NULL && errno == ENOMEM);
  free(block);
  block = calloc(kBytes, 1);
  for (size_t i = 0; i < kBytes; ++i) REQUIRE(block[i] == 0);
  free(block);
  void* aligned = NULL;
  REQUIRE(posix_memalign(&aligned, 3, 8) == EINVAL && aligned == NULL);
  REQUIRE(posix_memalign(&aligned, 4096, 8) == 0 && (uintptr_t)aligned % 4096 == 0);
  free(aligned);
}

static void look_up_symbols(void) {
  /* The engine comes next after this program, and would not find itself if it were taken for the caller. */
  REQUIRE(gpucheck_engine() != NULL && dlsym(RTLD_NEXT, "gpucheck_api_table") == gpucheck_engine());
  REQUIRE(dlsym(RTLD_DEFAULT, "puts") != NULL && dlerror() == NULL);
  REQUIRE(dlsym(RTLD_DEFAULT, "no_such_symbol") == NULL && dlerror() != NULL);
  REQUIRE(dlsym(RTLD_DEFAULT, "cuInit") == NULL && dlerror() != NULL);
  REQUIRE(dlsym(dlopen(NULL, RTLD_LAZY), "cublasSgemm_v2") == NULL && dlerror() != NULL);
}

static void touch_device(void) { *(volatile char*)allocate(0) = 1; }

static void touch_null(void) {
  char* volatile null = NULL;
  *null = 1;
}

static void write_device(void) {
  int ends[2];
  char* data = allocate(0);
  REQUIRE(pipe(ends) == 0 && write(ends[1], data, kBytes) == -1 && errno == EFAULT);
  gpucheck_freeing(data, NULL);
}

static void exit_with_42(int number) { _exit(number == SIGSEGV ? 42 : 3); }

static void handle_faults(void) { REQUIRE(signal(SIGSEGV, exit_with_42) == SIG_DFL); }

static void open_page(int number, siginfo_t* fault, void* context) {
  REQUIRE(number == SIGSEGV && context != NULL && mprotect(fault->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
}

/* As a garbage collector does with its own pages. */
static void recover_from_fault(void) {
  struct sigaction action = {.sa_sigaction = open_page, .sa_flags = SA_SIGINFO}, seen;
  REQUIRE(sigaction(SIGSEGV, &action, NULL) == 0);
  REQUIRE(sigaction(SIGSEGV, NULL, &seen) == 0 && seen.sa_sigaction == open_page);
  volatile char* page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *page = 7;
  REQUIRE(*page == 7);
}

static void in_child(void (*step)(void)) {
  const pid_t child = fork();
  if (child == 0) step(), exit(0);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void child_is_faulty(void) { in_child(unwritten); }

static void* keep_busy(void* stop) {
  while (!__atomic_load_n((int*)stop, __ATOMIC_RELAXED)) use_slot(2);
  return NULL;
}

/* A child must inherit neither a lock that another thread held, nor the blame for its parent's buffers. */
static void fork_while_busy(void) {
  char* parents = allocate(1);
  int stop = 0;
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, keep_busy, &stop) == 0);
  for (int i = 0; i < 20; ++i) in_child(correct);
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  pthread_join(thread, NULL);
  gpucheck_freeing(parents, NULL);
}

static void exit_with_7(void) { exit(7); }

static void be_killed(void) { raise(SIGKILL); }

#define STEP(name) \
  { #name, name }

static const struct {
  const char* name;
  void (*run)(void);
} kSteps[] = {
    STEP(correct),         STEP(unwritten),           STEP(leak),
    STEP(queries),         STEP(upload_from_realloc), STEP(heap),
    STEP(look_up_symbols), STEP(touch_device),        STEP(touch_null),
    STEP(write_device),    STEP(handle_faults),       STEP(recover_from_fault),
    STEP(child_is_faulty), STEP(fork_while_busy),     STEP(exit_with_7),
    STEP(be_killed),
};

int main(int count, char** words) {
  for (int i = 1; i < count; ++i) {
    size_t step = 0;
    while (strcmp(kSteps[step].name, words[i]) != 0) REQUIRE(++step < sizeof kSteps / sizeof *kSteps);
    kSteps[step].run();
  }
  puts("done");
}
