/* Does what the engine does in a program that makes no GPU call: it marks the journal's folder. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void mark_loaded(void) {
  const char* path = getenv("GPUCHECK_JOURNAL");
  if (!path) return;
  const int folder = open(path, O_RDONLY | O_DIRECTORY);
  close(openat(folder, "loaded", O_WRONLY | O_CREAT, 0600));
  close(folder);
}
