/* Does what is hard on a preloaded library. Each argument names a function of this file, which it looks up. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sys/resource.h>
#include "device.h"

static char** later_steps;

void fault(void) { read_unwritten(0, "first"); }
void other_fault(void) { read_unwritten(1, "second"); }
void use_device(void) { gpucheck_freeing(device_buffer(0, "unused"), NULL); }
void touch_device(void) { *(volatile char*)device_buffer(2, "touched") = 1; }

static void upload(void* from) {
  char* to = device_buffer(3, "uploaded");
  gpucheck_copying(device_number, to, from, kBufferBytes, GPUCHECK_UPLOAD, NULL);
  gpucheck_freeing(to, NULL);
}

void upload_unwritten(void) {
  void* block = malloc(kBufferBytes);
  upload(block);
  free(block);
}

void upload_grown(void) {
  char* block = NULL;
  for (size_t bytes = 1; bytes <= kBufferBytes; ++bytes) {
    block = realloc(block, bytes);
    block[bytes - 1] = 'x';
  }
  REQUIRE(memcmp(block, block + 1, kBufferBytes - 1) == 0);
  upload(block);
  free(block);
}

void overrun_heap(void) {
  volatile char* volatile block = malloc(8);
  block[8] = 1;
}

/* ---- fork and exec ---- */

static int stopping;

static void allocate_large_block(void) {
  void* volatile block = malloc(40000); /* large enough for the engine to unwind the stack */
  free(block);
}

static void* stay_in_hooks(void* index) {
  while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
    allocate_large_block();
    if ((intptr_t)index % 2 == 0) read_unwritten((int)(intptr_t)index, "in a thread");
  }
  return NULL;
}

void fork_among_threads(void) {
  use_device();
  pthread_t threads[4];
  for (intptr_t i = 0; i < 4; ++i) REQUIRE(pthread_create(&threads[i], NULL, stay_in_hooks, (void*)(4 + i)) == 0);
  for (int i = 0; i < 100; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      allocate_large_block();
      if (i % 10 == 0) other_fault();
      _exit(0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  }
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

void exec(void) { REQUIRE(execv("/proc/self/exe", later_steps - 1) == 0); }
void fail_to_exec(void) { REQUIRE(execl("/no/such/program", "none", NULL) == -1); }
void run_shell(void) { REQUIRE(system("true") == 0); }

void close_all_files(void) {
  for (int file = 2; file < 256; ++file) close(file);
}

/* ---- dlclose ---- */

static void call_and_unload(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  REQUIRE(library != NULL);
  ((void (*)(void))dlsym(library, name))();
  REQUIRE(dlclose(library) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
}

void swap_plugins(void) {
  for (int i = 0; i < 2; ++i) call_and_unload(i ? "libplugin_two.so" : "libplugin_one.so", i ? "two" : "one");
}

void load_and_unload_engine(void) {
  void* engine = dlopen(getenv("ENGINE"), RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(engine != NULL);
  fault();
  REQUIRE(dlclose(engine) == 0);
}

/* As a library does that only wants to know whether there is a driver. Something else then takes its addresses. */
void probe_for_driver(void) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  Dl_info loaded;
  REQUIRE(dlsym(driver, "cuInit") && dladdr(dlsym(driver, "cuDriverGetVersion"), &loaded) && dlclose(driver) == 0);
  mmap(loaded.dli_fbase, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void free_twice_with(void* driver) {
  void* buffer = NULL;
  REQUIRE(((int (*)(unsigned))dlsym(driver, "cuInit"))(0) == 0);
  REQUIRE(((int (*)(void**, size_t))dlsym(driver, "cuMemAlloc_v2"))(&buffer, kBufferBytes) == 0);
  for (int i = 0; i < 2; ++i) ((int (*)(void*))dlsym(driver, "cuMemFree_v2"))(buffer);
}

void free_twice(void) { free_twice_with(dlopen("libcuda.so.1", RTLD_NOW)); }

/* Finds the driver's functions as a program that is linked to it does. */
void free_twice_as_if_linked(void) {
  REQUIRE(dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL) != NULL);
  free_twice_with(RTLD_DEFAULT);
}

/* ---- SIGSEGV ---- */

static sigjmp_buf recovery;

static void recover(int number) { siglongjmp(recovery, number); }

/* With a page below it that shows if it overflows. 8 KiB is the usual SIGSTKSZ, which Rust's programs get. */
void handle_on_small_stack(void) {
  char* pages = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const stack_t stack = {.ss_sp = pages + (1 << 19), .ss_size = 8192};
  const struct sigaction action = {.sa_handler = recover, .sa_flags = SA_ONSTACK};
  REQUIRE(mprotect(stack.ss_sp, stack.ss_size, PROT_READ | PROT_WRITE) == 0);
  REQUIRE(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0);
}

/* What `signal` stands for under -std=c11. */
void handle_as_strict_c(void) { REQUIRE(__sysv_signal(SIGSEGV, recover) != SIG_ERR); }

static int recurse(volatile int depth) { return depth < 0 ? 0 : recurse(depth + 1) + depth; }

// As Python's subprocess does.
void reset_handlers_in_vfork(void) {
  const pid_t child = vfork();  // NOLINT
  if (child == 0) {
    signal(SIGSEGV, SIG_DFL);
    _exit(0);
  }
  REQUIRE(waitpid(child, NULL, 0) == child);
}

void survive_stack_overflow(void) {
  if (sigsetjmp(recovery, 1) == 0) REQUIRE(recurse(0) < 0);
}

void survive_touching_device(void) {
  if (sigsetjmp(recovery, 1) != 0) return;
  touch_device();
  REQUIRE(!"a signal");
}

/* The program is told of the mask that it asked for, and a fault is still explained. */
void block_all_signals(void) {
  sigset_t mask;
  sigfillset(&mask);
  REQUIRE(pthread_sigmask(SIG_BLOCK, &mask, NULL) == 0 && sigprocmask(SIG_SETMASK, NULL, &mask) == 0);
  REQUIRE(sigismember(&mask, SIGSEGV) == 1);
}

/* ---- exit ---- */

static int is_torn_down;

static void* fault_once_torn_down(void* nothing) {
  while (!__atomic_load_n(&is_torn_down, __ATOMIC_RELAXED)) usleep(100);
  return *(void* volatile*)nothing;
}

static void tear_down(void) {
  __atomic_store_n(&is_torn_down, 1, __ATOMIC_RELAXED);
  usleep(200000);
}

/* As cudart does, which registers its handler before it makes a context. Needs the stand-in driver. */
void tear_down_under_a_thread(void) {
  pthread_t thread;
  REQUIRE(atexit(tear_down) == 0 && pthread_create(&thread, NULL, fault_once_torn_down, NULL) == 0);
}

/* ---- failures of the engine ---- */

static void* driver_function(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

static void* driver_buffer(void) {
  void* buffer = NULL;
  REQUIRE(((int (*)(unsigned))driver_function("cuInit"))(0) == 0);
  REQUIRE(((int (*)(void**, size_t))driver_function("cuMemAlloc_v2"))(&buffer, kBufferBytes) == 0);
  return buffer;
}

void allocate_from_driver(void) { REQUIRE(((int (*)(void*))driver_function("cuMemFree_v2"))(driver_buffer()) == 0); }

/* While other threads keep the engine's lock busy. The C library would abort if it saw one of these. */
void free_device_memory_among_threads(void) {
  void* buffer = driver_buffer();
  pthread_t threads[2];
  use_device();
  for (intptr_t i = 0; i < 2; ++i) REQUIRE(pthread_create(&threads[i], NULL, stay_in_hooks, (void*)(4 + 2 * i)) == 0);
  void (*volatile release)(void*) = free;
  for (int i = 0; i < 20000; ++i) release(buffer);
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
}

static void count_call(void* calls) { ++*(int*)calls; }

void launch_host_function_as_cudart_13_2(void) {
  int (*look_up)(const char*, void*, int, uint64_t, void*) = driver_function("cuGetProcAddress_v2");
  int (*launch)(void*, void (*)(void*), void*, unsigned) = NULL;
  Dl_info library;
  int calls = 0;
  REQUIRE(look_up("cuLaunchHostFunc", &launch, 13010, 0, NULL) == 0 && launch(NULL, count_call, &calls, 1) == 0);
  REQUIRE(calls == 1 && dladdr(launch, &library) && strstr(library.dli_fname, "libgpucheck") != NULL);
}

void call_hook_without_memory(void) {
  char* buffer = device_buffer(0, "short");
  struct rlimit old;
  REQUIRE(getrlimit(RLIMIT_AS, &old) == 0 && setrlimit(RLIMIT_AS, &(struct rlimit){0, old.rlim_max}) == 0);
  void* blocks = NULL;
  for (size_t bytes = 1024; bytes >= sizeof blocks; bytes -= 8) {
    for (void** block; (block = malloc(bytes)) != NULL; blocks = block) *block = blocks;
  }
  gpucheck_name(buffer, "a name that is too long to be kept without memory from the heap");
  REQUIRE(setrlimit(RLIMIT_AS, &old) == 0);
  gpucheck_freeing(buffer, NULL);
}

int main(int count, char** words) {
  for (later_steps = words + 1; later_steps != words + count;) {
    void (*step)(void) = dlsym(RTLD_DEFAULT, *later_steps++);
    REQUIRE(step != NULL);
    step();
  }
  puts("done");
}
