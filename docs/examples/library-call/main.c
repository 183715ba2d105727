/* Passes a strided window of an image to a compiled kernel, and serves the kernel's linalg.matmul. */
#include <stdio.h>

#include "kernel.h"

typedef iree_lite_memref_2d_f32 matrix;

enum { HEIGHT = 12, WIDTH = 50, TOP = 3, LEFT = 5, STEP = 2, M = 4, N = 19, K = 3 };

static int calls;

static float *at(const matrix *m, int64_t row, int64_t column) {
  return m->aligned + m->offset + row * m->strides[0] + column * m->strides[1];
}

/* c += a * b, for any views. kernel.h declares it. */
void _mlir_ciface_linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(matrix *a, matrix *b, matrix *c) {
  calls++;
  for (int64_t i = 0; i < c->sizes[0]; i++)
    for (int64_t k = 0; k < a->sizes[1]; k++)
      for (int64_t j = 0; j < c->sizes[1]; j++) *at(c, i, j) += *at(a, i, k) * *at(b, k, j);
}

int main(void) {
  static float a[M][K], b[K][N], image[HEIGHT][WIDTH], expected[HEIGHT][WIDTH];
  for (int k = 0; k < K; k++) {
    for (int i = 0; i < M; i++) a[i][k] = i - k;
    for (int j = 0; j < N; j++) b[k][j] = j + k - 9;
  }
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) image[y][x] = expected[y][x] = -1;
  for (int i = 0; i < M; i++)
    for (int j = 0; j < N; j++) {
      float sum = -1;
      for (int k = 0; k < K; k++) sum += a[i][k] * b[k][j];
      expected[TOP + i * STEP][LEFT + j * STEP] = sum > 0 ? sum : 0;
    }

  /* A descriptor is {allocated, aligned, offset, sizes, strides}, counted in elements. Nothing is copied. */
  matrix left = {a[0], a[0], 0, {M, K}, {K, 1}};
  matrix right = {b[0], b[0], 0, {K, N}, {N, 1}};
  matrix window = {image[0], image[0], TOP * WIDTH + LEFT, {M, N}, {STEP * WIDTH, STEP}};
  if (_mlir_ciface_update(&left, &right, &window) != 0) return 1;

  int correct = 0;
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) correct += image[y][x] == expected[y][x];
  printf("%d library call; %d of %d pixels are right\n", calls, correct, HEIGHT * WIDTH);
  return correct != HEIGHT * WIDTH;
}
