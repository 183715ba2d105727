/* Calls the compiled kernel, and checks every element against the definition of the transform. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { SIZE = 28, CHANNELS = 32, TILES = 5 };

static const double BT[8][8] = {
    {1, 0, -5.25, 0, 5.25, 0, -1, 0},    {0, 1, 1, -4.25, -4.25, 1, 1, 0},
    {0, -1, 1, 4.25, -4.25, -1, 1, 0},   {0, 0.5, 0.25, -2.5, -1.25, 2, 1, 0},
    {0, -0.5, 0.25, 2.5, -1.25, -2, 1, 0}, {0, 2, 4, -2.5, -5, 0.5, 1, 0},
    {0, -2, 4, 2.5, -5, -0.5, 1, 0},     {0, -1, 0, 5.25, 0, -5.25, 0, 1},
};

static float image[SIZE][SIZE][CHANNELS];
static uint16_t tiles[8][8][TILES][TILES][CHANNELS];

static double pixel(int y, int x, int c) {
  return y >= 0 && y < SIZE && x >= 0 && x < SIZE ? image[y][x][c] : 0;
}

static double expected(int i, int j, int row, int column, int c) {
  double sum = 0;
  for (int y = 0; y < 8; y++)
    for (int x = 0; x < 8; x++) sum += BT[i][y] * pixel(6 * row + y - 1, 6 * column + x - 1, c) * BT[j][x];
  return sum;
}

static double from_bf16(uint16_t half) {
  uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

int main(void) {
  for (int y = 0; y < SIZE; y++)
    for (int x = 0; x < SIZE; x++)
      for (int c = 0; c < CHANNELS; c++) image[y][x][c] = rand() / (float)RAND_MAX - 0.5f;

  if (transform(&image[0][0][0], &tiles[0][0][0][0][0]) != 0) return 1;

  int count = 0, wrong = 0;
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++)
      for (int row = 0; row < TILES; row++)
        for (int column = 0; column < TILES; column++)
          for (int c = 0; c < CHANNELS; c++, count++) {
            double want = expected(i, j, row, column, c), got = from_bf16(tiles[i][j][row][column][c]);
            wrong += !(fabs(got - want) <= fabs(want) / 256 + 1e-4);
          }
  printf("tiles[3][4][2][2][7] = %g, and the definition gives %g\n", from_bf16(tiles[3][4][2][2][7]),
         expected(3, 4, 2, 2, 7));
  printf("%d of %d elements are right\n", count - wrong, count);
  return wrong != 0;
}
