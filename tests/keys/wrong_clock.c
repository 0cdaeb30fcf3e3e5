// Preloaded into a server: its wall clock is off by the seconds in the file $WRONG_CLOCK, which are
// eight bytes that a test may change at any time.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static int (*true_time)(clockid_t, struct timespec*);
static const volatile int64_t* error;

__attribute__((constructor)) static void start(void) {
  true_time = dlsym(RTLD_NEXT, "clock_gettime");
  error = mmap(NULL, sizeof *error, PROT_READ, MAP_SHARED, open(getenv("WRONG_CLOCK"), O_RDONLY), 0);
}

int clock_gettime(clockid_t clock, struct timespec* time) {
  if (!true_time) start();
  const int status = true_time(clock, time);
  if (clock == CLOCK_REALTIME) time->tv_sec += *error;
  return status;
}
