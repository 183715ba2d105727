// generate LIMIT STOP TOKEN...
// Continues a prompt greedily, one token number to a line, until the token STOP or LIMIT tokens.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"
#include "sizes.h"

// With fewer tokens left, decoding them one by one beats a whole chunk.
#define FEW_TOKENS (CHUNK / 16)

static float logits[VOCABULARY];

static void fail(const char *message) {
  fprintf(stderr, "generate: %s\n", message);
  exit(1);
}

static int32_t token_from(const char *text) {
  char *end;
  long token = strtol(text, &end, 10);
  if (end == text || *end || token < 0 || token >= VOCABULARY) fail("a token is not in the vocabulary");
  return token;
}

static int32_t likeliest(void) {
  int32_t best = 0;
  for (int32_t token = 1; token < VOCABULARY; token++)
    if (logits[token] > logits[best]) best = token;
  return best;
}

int main(int argc, char **argv) {
  if (argc < 4) fail("usage: generate LIMIT STOP TOKEN...");
  int limit = atoi(argv[1]), stop = atoi(argv[2]), length = argc - 3, position = 0;
  if (length > CONTEXT) fail("the prompt is longer than the context");

  while (position < length) {
    int left = length - position, is_chunk = left > FEW_TOKENS && position + CHUNK <= CONTEXT;
    int count = !is_chunk ? 1 : left < CHUNK ? left : CHUNK;
    int32_t tokens[CHUNK] = {0};
    for (int i = 0; i < count; i++) tokens[i] = token_from(argv[3 + position + i]);
    if (is_chunk ? prefill(tokens, position, count, logits) : decode(tokens, position, logits)) fail("the model failed");
    position += count;
  }

  for (int made = 1; made <= limit; made++) {
    int32_t token = likeliest();
    if (token == stop) break;
    printf("%d\n", token);
    fflush(stdout);
    if (made == limit) break;
    if (position == CONTEXT) fail("the context is full");
    if (decode(&token, position++, logits)) fail("the model failed");
  }
  return 0;
}
