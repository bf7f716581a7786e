/* Prints how likely each 32 ms of audio is to be speech, by Silero VAD. The audio comes on standard input:
 *
 *     sox clip.wav -r 16000 -c 1 -t f32 - | speech_probability silero_vad.onnx
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <supple/supple.h>

enum { OVERLAP = 64, CHUNK = 512 };

static void check(supple_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", supple_error_message(error));
  supple_error_free(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: speech_probability silero_vad.onnx < samples.f32\n", stderr);
    return 2;
  }
  supple_model* model = NULL;
  check(supple_load(argv[1], &(supple_load_options){.threads = 1}, &model));

  /* The network's memory stays inside the context from one chunk to the next. */
  supple_context* context = NULL;
  float memory[2 * 128] = {0};
  check(supple_context_create(model, &(supple_carry){"stateN", "state"}, 1, &context));
  check(supple_context_set_state(
      context,
      &(supple_named_tensor){"state", {memory, sizeof memory, (int64_t[]){2, 1, 128}, 3, SUPPLE_FLOAT32}}));

  float window[OVERLAP + CHUNK] = {0};
  int64_t rate = 16000;
  const supple_named_tensor inputs[] = {
      {"input", {window, sizeof window, (int64_t[]){1, OVERLAP + CHUNK}, 2, SUPPLE_FLOAT32}},
      {"sr", {&rate, sizeof rate, NULL, 0, SUPPLE_INT64}}};

  while (fread(window + OVERLAP, sizeof(float), CHUNK, stdin) == CHUNK) {
    const supple_tensors* outputs = NULL;
    check(supple_context_run(context, inputs, 2, NULL, &outputs));
    printf("%.4f\n", *(const float*)outputs->items[0].tensor.data);
    supple_tensors_free(outputs);
    memmove(window, window + CHUNK, OVERLAP * sizeof(float));
  }
  supple_context_free(context);
  supple_model_free(model);
}
