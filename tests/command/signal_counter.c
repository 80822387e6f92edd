/* Counts SIGRTMIN, which is queued and never merged, until SIGRTMIN+1 arrives. The count is its exit status. */
#include <signal.h>
#include <stdio.h>

int main(void) {
  sigset_t counted;
  sigemptyset(&counted);
  sigaddset(&counted, SIGRTMIN);
  sigaddset(&counted, SIGRTMIN + 1);
  sigprocmask(SIG_BLOCK, &counted, NULL);
  fclose(fopen("ready", "w"));
  int count = 0;
  while (sigwaitinfo(&counted, NULL) == SIGRTMIN) ++count;
  return count;
}
