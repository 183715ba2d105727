/* Calls one function of a shared library, for aarch64.py: aarch64 LIBRARY SYMBOL IMAGE.
 *
 * IMAGE is a file that holds all the memory of the call, and starts with a `struct call`. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

struct call {
  int64_t status;
  char *heap; /* Where the unused part of the image starts. */
  int64_t arguments[WORDS];
};

static struct call *const call = (struct call *)BASE;

/* The library is linked to these, so that the buffers that it returns are in the image too. */
void *__wrap_malloc(size_t size) {
  char *block = call->heap;
  call->heap += (size + 31) / 16 * 16;
  return call->heap <= (char *)BASE + SIZE ? block : NULL;
}

void __wrap_free(void *block) { (void)block; }

/* The first eight words go in registers, and the others on the stack. A function ignores any spare ones. */
#define EIGHT(w, n) w[n], w[n + 1], w[n + 2], w[n + 3], w[n + 4], w[n + 5], w[n + 6], w[n + 7]
#define THIRTY_TWO(w, n) EIGHT(w, n), EIGHT(w, n + 8), EIGHT(w, n + 16), EIGHT(w, n + 24)
_Static_assert(WORDS == 128, "the call below passes 128 words");

int main(int argc, char **argv) {
  void *library = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
  int (*function)(int64_t, ...) = library ? dlsym(library, argv[2]) : NULL;
  if (!function) {
    fprintf(stderr, "cannot load the function: %s\n", dlerror());
    return 1;
  }
  if (mmap(call, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0) != call) {
    perror("cannot map the image");
    return 1;
  }
  int64_t *w = call->arguments;
  call->status = function(THIRTY_TWO(w, 0), THIRTY_TWO(w, 32), THIRTY_TWO(w, 64), THIRTY_TWO(w, 96));
  return 0;
}
