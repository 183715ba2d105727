#include <stdio.h>

#include "kernel.h"

int main(void) {
  float a[100], b[100], mean[100];
  for (int i = 0; i < 100; i++) {
    a[i] = i;
    b[i] = 1;
  }
  if (average(a, b, mean) != 0) return 1;
  printf("the average of %g and %g is %g\n", a[99], b[99], mean[99]);
  return 0;
}
