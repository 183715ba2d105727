/* Prints the five likeliest ImageNet classes of a 224x224 binary PPM image on standard input. */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { SIDE = 224, CLASSES = 1000 };

static const float mean[3] = {0.485f, 0.456f, 0.406f}, deviation[3] = {0.229f, 0.224f, 0.225f};
static unsigned char pixels[SIDE][SIDE][3];
static float image[3][SIDE][SIDE], scores[CLASSES];
static _Alignas(64) char workspace[main_graph_WORKSPACE_BYTES];

int main(void) {
  int width, height, white;
  if (scanf("P6 %d %d %d%*c", &width, &height, &white) != 3 || width != SIDE || height != SIDE ||
      white != 255 || fread(pixels, sizeof pixels, 1, stdin) != 1) {
    fprintf(stderr, "expected a %dx%d binary PPM image, without comments\n", SIDE, SIDE);
    return EXIT_FAILURE;
  }
  for (int c = 0; c < 3; c++)
    for (int y = 0; y < SIDE; y++)
      for (int x = 0; x < SIDE; x++) image[c][y][x] = (pixels[y][x][c] / 255.0f - mean[c]) / deviation[c];

  if (main_graph_with_workspace(workspace, &image[0][0][0], scores) != 0) return EXIT_FAILURE;

  for (int rank = 0; rank < 5; rank++) {
    int best = 0;
    for (int k = 1; k < CLASSES; k++)
      if (scores[k] > scores[best]) best = k;
    printf("class %d: %.4f\n", best, scores[best]);
    scores[best] = -1e30f;
  }
  return EXIT_SUCCESS;
}
