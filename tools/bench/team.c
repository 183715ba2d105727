// A stand-in for OpenMP that runs a team's threads one after the other, and logs the time of each.
#include <time.h>

static int size, current;
static double *next, *end, last;

// The CPU's time, so that other processes do not count.
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static void lap(void) {
  double time = now();
  if (next < end) *next++ = time - last;
  last = time;
}

// For each parallel region, the log gets the serial time before it, and then each thread's time.
void team_begin(int threads, double *log, long capacity) {
  size = threads, next = log, end = log + capacity, last = now();
}

// Logs the last serial time, and returns the room that is left.
long team_end(void) {
  lap();
  return end - next;
}

void GOMP_parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags) {
  lap();
  for (current = 0; current < size; current++) {
    work(context);
    lap();
  }
}

int omp_get_thread_num(void) { return current; }
int omp_get_num_threads(void) { return size; }
