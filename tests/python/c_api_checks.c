/* Uses the C API on the model of test_c_api.py. Any check that fails ends the program. */

#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <supple/supple.h>

static void succeeds(supple_error* error) {
  if (error != NULL) fprintf(stderr, "%s\n", supple_error_message(error));
  assert(error == NULL);
}

static void fails(supple_error* error, supple_error_kind kind, const char* words) {
  assert(error != NULL);
  if (supple_error_kind_of(error) != kind || strstr(supple_error_message(error), words) == NULL) {
    fprintf(stderr, "not the error with \"%s\": %s\n", words, supple_error_message(error));
    abort();
  }
  supple_error_free(error);
}

static float x[2] = {1, 2};
static float h[2] = {10, 20};
static const char* words[2] = {"один", "two"};
static const int64_t two = 2;
static const supple_named_tensor inputs[] = {{"x", {x, sizeof x, &two, 1, SUPPLE_FLOAT32}},
                                             {"words", {(void*)words, sizeof words, &two, 1, SUPPLE_STRING}},
                                             {"h", {h, sizeof h, &two, 1, SUPPLE_FLOAT32}}};

static float first(const supple_tensors* tensors) {
  const float value = *(const float*)tensors->items[0].tensor.data;
  supple_tensors_free(tensors);
  return value;
}

static void describes(const supple_model* model) {
  const supple_tensors* declared = supple_model_inputs(model);
  assert(declared->count == 3 && strcmp(declared->items[1].name, "words") == 0);
  assert(declared->items[1].tensor.type == SUPPLE_STRING && declared->items[1].tensor.shape[0] == 2);
  assert(supple_model_outputs(model)->items[0].tensor.shape[0] == -1);
  assert(strcmp(supple_model_metadata(model, "purpose"), "testing") == 0 &&
         supple_model_metadata(model, "other") == NULL);
}

static void runs(const supple_model* model) {
  const supple_tensors* outputs = NULL;
  succeeds(supple_model_run(model, inputs, 3, NULL, &outputs));
  assert(outputs->count == 3 && outputs->items[0].device == NULL);
  assert(strcmp(((const char**)outputs->items[1].tensor.data)[0], "одинодин") == 0);
  assert(first(outputs) == 0.1F);

  float buffer[2] = {0};
  const supple_named_tensor into = {"g", {buffer, sizeof buffer, &two, 1, SUPPLE_FLOAT32}};
  succeeds(supple_model_run(model, inputs, 3, &(supple_run_options){{1, (const char*[]){"g"}}, {1, &into}},
                            &outputs));
  assert(outputs->count == 1 && outputs->items[0].tensor.data == buffer && first(outputs) == 11);
}

static void refuses(const supple_model* model) {
  const supple_tensors* outputs = NULL;
  supple_model* other = NULL;
  fails(supple_load_bytes("no model", 8, NULL, &other), SUPPLE_MODEL_ERROR, "");
  fails(supple_load(NULL, NULL, &other), SUPPLE_INPUT_ERROR, "the path is null");
  fails(supple_model_run(NULL, inputs, 3, NULL, &outputs), SUPPLE_INPUT_ERROR, "the model is null");
  fails(supple_model_run(model, inputs, 3, NULL, NULL), SUPPLE_INPUT_ERROR, "result is null");
  fails(supple_model_run(model, inputs, 2, NULL, &outputs), SUPPLE_INPUT_ERROR, "\"h\" is missing");
  supple_named_tensor bad = inputs[0];
  bad.tensor.bytes = 4;
  fails(supple_model_run(model, &bad, 1, NULL, &outputs), SUPPLE_INPUT_ERROR, "\"x\": it has 4 bytes");
  bad.tensor.type = 99;
  fails(supple_model_run(model, &bad, 1, NULL, &outputs), SUPPLE_INPUT_ERROR, "no type 99");
  bad = inputs[0];
  bad.device = "abacus";
  fails(supple_model_run(model, &bad, 1, NULL, &outputs), SUPPLE_DEVICE_ERROR, "abacus");
  assert(outputs == NULL && other == NULL);
}

static void watches(const supple_model* model, const char* report) {
  supple_trace* trace = NULL;
  supple_profile* profile = NULL;
  const supple_tensors* outputs = NULL;
  const supple_texts* texts = NULL;
  uint32_t bits = 0;
  succeeds(supple_trace_start(model, &trace));
  succeeds(supple_profile_start(model, &profile));
  h[0] = 0;
  succeeds(supple_model_run(model, inputs, 3, NULL, &outputs));
  h[0] = 10;
  supple_tensors_free(outputs);
  succeeds(supple_trace_lines(trace, &texts));
  assert(strncmp(texts->items[0], "region ", 7) == 0);
  supple_texts_free(texts);
  succeeds(supple_profile_save(profile, report));
  supple_trace_free(trace);
  supple_profile_free(profile);

  succeeds(supple_model_float_status(model, 1, &bits, &texts));
  assert(bits == SUPPLE_DIVIDE_BY_ZERO && texts->count == 1 && strcmp(texts->items[0], "y") == 0);
  supple_texts_free(texts);
  succeeds(supple_model_clear_float_status(model, 1));
  succeeds(supple_model_float_status(model, 1, &bits, NULL));
  assert(bits == 0);
}

static void carries(supple_context* context) {
  const supple_tensors* tensors = NULL;
  supple_context* copy = NULL;
  succeeds(supple_context_set_state(context, &inputs[2]));
  succeeds(supple_context_run(context, inputs, 2, NULL, &tensors));
  assert(tensors->count == 2 && first(tensors) == 0.1F);
  succeeds(supple_context_copy(context, &copy));
  succeeds(supple_context_select(copy, (int64_t[]){1, 1}, 2));
  succeeds(supple_context_state(copy, &tensors));
  assert(first(tensors) == 22);
  succeeds(supple_context_reset(copy));
  fails(supple_context_run(copy, inputs, 2, NULL, &tensors), SUPPLE_INPUT_ERROR, "missing");
  supple_context_free(copy);
  succeeds(supple_context_state(context, &tensors));
  assert(first(tensors) == 11);
}

int main(int count, char** arguments) {
  assert(count == 3);
  const supple_texts* devices = NULL;
  succeeds(supple_devices(&devices));
  assert(strcmp(devices->items[0], "cpu") == 0);
  supple_texts_free(devices);

  supple_model* model = NULL;
  supple_context* context = NULL;
  succeeds(supple_load(arguments[1], &(supple_load_options){.threads = 1, .check_floats = 1}, &model));
  describes(model);
  runs(model);
  refuses(model);
  watches(model, arguments[2]);
  succeeds(supple_context_create(model, &(supple_carry){"g", "h"}, 1, &context));
  supple_model_free(model);
  carries(context);
  supple_context_free(context);
  puts(supple_version());
}
