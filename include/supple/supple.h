/* Supple's C API. <supple/supple.hpp> says more of what each function does.
 *
 * A function that can fail returns null for success, and otherwise an error, which the caller frees. It then
 * leaves its results unset. No exception leaves any of them. Each `_free` takes null too. Text is UTF-8, and
 * ends in a zero. */

#ifndef SUPPLE_H
#define SUPPLE_H

#include <stddef.h>
#include <supple/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char* supple_version(void);

/* ---- Errors ---- */

typedef struct supple_error supple_error;

typedef enum supple_error_kind {
  SUPPLE_OTHER_ERROR = 1,
  SUPPLE_MODEL_ERROR,
  SUPPLE_UNSUPPORTED_ERROR,
  SUPPLE_INPUT_ERROR,
  SUPPLE_RUN_ERROR,
  SUPPLE_DEADLINE_ERROR,
  SUPPLE_DEVICE_ERROR
} supple_error_kind;

supple_error_kind supple_error_kind_of(const supple_error* error);
const char* supple_error_message(const supple_error* error);
void supple_error_free(supple_error* error);

/* ---- Lists of text ---- */

typedef struct supple_texts {
  size_t count;
  const char* const* items;
} supple_texts;

/* For those that Supple has made. */
void supple_texts_free(const supple_texts* texts);

/* The devices that work here. */
supple_error* supple_devices(const supple_texts** names);

/* ---- Tensors ---- */

/* The `data` of a tensor of this type is an array of `const char*`. Sequences and maps do not pass through
 * this API. */
enum { SUPPLE_STRING = 8 };

typedef struct supple_named_tensor {
  const char* name;
  supple_tensor tensor; /* Its `bytes` must be what its type and shape come to. */
  const char* device;   /* Null for the host, or "cuda:0" and so on. */
} supple_named_tensor;

typedef struct supple_tensors {
  size_t count;
  const supple_named_tensor* items;
} supple_tensors;

/* For those that Supple has made, with their elements. They may outlive their model. */
void supple_tensors_free(const supple_tensors* tensors);

/* ---- Models. Any number of threads may use one at once. ---- */

typedef struct supple_model supple_model;

/* Zeros give the defaults. */
typedef struct supple_load_options {
  const char* device;
  const char* precision;
  int32_t threads;
  int32_t unoptimized;
  int32_t skip_padding;
  int32_t check_floats; /* Positive for on, negative for off. */
  const uint64_t* seed;
  int64_t memory_limit;
  const char* failure_dump;
  supple_texts last_position;
  supple_texts plugins;
} supple_load_options;

/* `options` may be null. */
supple_error* supple_load(const char* path, const supple_load_options* options, supple_model** model);
supple_error* supple_load_bytes(const void* bytes, size_t size, const supple_load_options* options,
                                supple_model** model);
void supple_model_free(supple_model* model);

/* These live as long as the model. The tensors have no data; a size that is not fixed is -1, and so is a rank
 * that is not declared. */
const supple_tensors* supple_model_inputs(const supple_model* model);
const supple_tensors* supple_model_outputs(const supple_model* model);
/* Null if there is no such key. */
const char* supple_model_metadata(const supple_model* model, const char* key);

/* Zeros give the defaults. */
typedef struct supple_run_options {
  supple_texts outputs; /* Null items for all. */
  supple_tensors into;
  double timeout;
  void* stream;
} supple_run_options;

supple_error* supple_model_run(const supple_model* model, const supple_named_tensor* inputs,
                               size_t input_count, const supple_run_options* options,
                               const supple_tensors** outputs);

/* ---- Contexts. Each does one thing at a time, and may outlive its model. ---- */

typedef struct supple_context supple_context;

/* The output becomes the input in the next run. A `*` matches alike in both. */
typedef struct supple_carry {
  const char* output;
  const char* input;
} supple_carry;

supple_error* supple_context_create(const supple_model* model, const supple_carry* carry, size_t carry_count,
                                    supple_context** context);
supple_error* supple_context_copy(const supple_context* context, supple_context** copy);
void supple_context_free(supple_context* context);

supple_error* supple_context_run(supple_context* context, const supple_named_tensor* inputs,
                                 size_t input_count, const supple_run_options* options,
                                 const supple_tensors** outputs);
/* Any thread may call this one. */
void supple_context_cancel(supple_context* context);

/* Copies of all carried inputs that have a value. */
supple_error* supple_context_state(const supple_context* context, const supple_tensors** state);
supple_error* supple_context_set_state(supple_context* context, const supple_named_tensor* value);
supple_error* supple_context_select(supple_context* context, const int64_t* rows, size_t row_count);
supple_error* supple_context_reset(supple_context* context);

/* ---- Float status ---- */

enum { SUPPLE_OVERFLOW = 1, SUPPLE_INVALID = 2, SUPPLE_DIVIDE_BY_ZERO = 4 };

/* `node` may be null. It gets the name of the first node at fault, if the status is the debug one and has
 * any. */
supple_error* supple_model_float_status(const supple_model* model, int debug, uint32_t* bits,
                                        const supple_texts** node);
supple_error* supple_model_clear_float_status(const supple_model* model, int debug);
supple_error* supple_context_float_status(const supple_context* context, int debug, uint32_t* bits,
                                          const supple_texts** node);
supple_error* supple_context_clear_float_status(supple_context* context, int debug);

/* ---- Watching a model's runs, until the watcher is freed ---- */

typedef struct supple_trace supple_trace;
supple_error* supple_trace_start(const supple_model* model, supple_trace** trace);
supple_error* supple_trace_lines(const supple_trace* trace, const supple_texts** lines);
void supple_trace_free(supple_trace* trace);

typedef struct supple_profile supple_profile;
supple_error* supple_profile_start(const supple_model* model, supple_profile** profile);
/* A report if the path ends in ".html", and otherwise a Chrome trace. */
supple_error* supple_profile_save(const supple_profile* profile, const char* path);
void supple_profile_free(supple_profile* profile);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
