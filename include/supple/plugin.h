/* All that a plug-in needs: a shared library, in C or any language with its ABI, that adds operators and
 * conditions to Supple. It links against nothing, and exports `supple_get_plugin`.
 *
 * Functions return 0 for success. Any thread may call them, several at once. */

#ifndef SUPPLE_PLUGIN_H
#define SUPPLE_PLUGIN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SUPPLE_PLUGIN_ABI 1

/* Element types, numbered as in ONNX. */
enum {
  SUPPLE_NO_TYPE = 0, /* An optional input that is absent, or an output whose type is not yet known. */
  SUPPLE_FLOAT32 = 1,
  SUPPLE_UINT8 = 2,
  SUPPLE_INT8 = 3,
  SUPPLE_UINT16 = 4,
  SUPPLE_INT16 = 5,
  SUPPLE_INT32 = 6,
  SUPPLE_INT64 = 7,
  SUPPLE_BOOL = 9,
  SUPPLE_FLOAT16 = 10,
  SUPPLE_FLOAT64 = 11,
  SUPPLE_UINT32 = 12,
  SUPPLE_UINT64 = 13,
  SUPPLE_BFLOAT16 = 16,
  /* Each element of these has a byte of its own, whose low bits it fills. */
  SUPPLE_FLOAT8_E4M3FN = 17,
  SUPPLE_FLOAT8_E4M3FNUZ = 18,
  SUPPLE_FLOAT8_E5M2 = 19,
  SUPPLE_FLOAT8_E5M2FNUZ = 20,
  SUPPLE_UINT4 = 21,
  SUPPLE_INT4 = 22,
  SUPPLE_FLOAT4_E2M1FN = 23,
  SUPPLE_FLOAT8_E8M0FNU = 24,
  SUPPLE_UINT2 = 25,
  SUPPLE_INT2 = 26,
  SUPPLE_FLOAT6_E2M3FN = 27,
  SUPPLE_FLOAT6_E3M2FN = 28
};

/* Dense and row-major. */
typedef struct supple_tensor {
  void* data;
  int64_t bytes;
  const int64_t* shape;
  int32_t rank;
  int32_t type;
} supple_tensor;

/* One of the pointers is set, and leads to `count` values. A single value is a list of one. */
typedef struct supple_attribute {
  const char* name;
  int64_t count;
  const int64_t* integers;
  const float* floats;
  const char* const* strings;
  const supple_tensor* tensor;
} supple_attribute;

typedef struct supple_node {
  const char* name;
  const supple_attribute* attributes;
  int64_t attribute_count;
  const void* serialized; /* As ONNX's NodeProto. */
  int64_t serialized_bytes;
} supple_node;

/* ---- Running ---- */

#define SUPPLE_INLINE_BYTES 128
#define SUPPLE_INLINE_ALIGNMENT 8

typedef struct supple_call supple_call;

typedef struct supple_call_api {
  /* These give null for an index out of range, and the run then fails. */
  const supple_tensor* (*input)(supple_call* call, int32_t index);
  const supple_tensor* (*output)(supple_call* call, int32_t index);
  /* Settles an output's shape, and gives its tensor. An unbounded output gets its memory here; a bounded one
   * keeps the memory and the bytes that it has. Null if the shape is not allowed, and the run then fails. */
  const supple_tensor* (*set_output)(supple_call* call, int32_t index, int32_t type, int32_t rank,
                                     const int64_t* shape);
  /* Gives the reason for a failure, and returns 1. */
  int (*fail)(supple_call* call, const char* message);
  /* Ends a blocking call, once, from any thread. The call may not be touched afterwards. */
  void (*signal)(supple_call* call, int status);
  /* One of the call's tensors' shape, where the device's kernels can read it. It lasts until the work queued
   * in this call is done. Null for an operator that is replayable or blocking on a GPU, and the run then
   * fails. */
  const int64_t* (*device_shape)(supple_call* call, const supple_tensor* tensor);
} supple_call_api;

/* The argument block. It is built when a shape is first seen, and only its addresses change from run to run.
 */
struct supple_call {
  const supple_call_api* api;
  const supple_node* node;
  const supple_tensor* inputs;
  const supple_tensor* outputs;
  int32_t input_count;
  int32_t output_count;
  void* stream; /* The device's queue; null on the CPU. */
  void* workspace;
  int64_t workspace_bytes;
  uint64_t context_id;
  uint64_t step; /* How many runs the context has started before this one. */
  void* internal;
  /* The operator's `inline_inputs` that fit lie here, each aligned and padded with zeros. Their tensors point
   * here. */
  int64_t inline_bytes;
  unsigned char inline_area[SUPPLE_INLINE_BYTES];
};

/* ---- Shapes ---- */

/* Stands for an integer that may differ from run to run. */
typedef int32_t supple_size;

/* Division rounds down. Comparisons give 0 or 1. */
enum {
  SUPPLE_ADD,
  SUPPLE_SUBTRACT,
  SUPPLE_MULTIPLY,
  SUPPLE_DIVIDE,
  SUPPLE_MIN,
  SUPPLE_MAX,
  SUPPLE_EQUAL,
  SUPPLE_LESS
};

enum {
  SUPPLE_EXACT,    /* The output has this shape. */
  SUPPLE_BOUNDED,  /* It has memory for this shape, and no axis turns out longer. */
  SUPPLE_UNBOUNDED /* It asks for memory as it runs. There are no sizes; the rank may be -1, the type
                      SUPPLE_NO_TYPE. */
};

typedef struct supple_form {
  const supple_size* sizes;
  int32_t rank;
  int32_t type;
} supple_form;

typedef struct supple_shapes supple_shapes;

typedef struct supple_shapes_api {
  supple_size (*constant)(supple_shapes* shapes, int64_t value);
  supple_size (*compute)(supple_shapes* shapes, int32_t operation, supple_size a, supple_size b);
  /* An element of a small integer input. */
  supple_size (*element)(supple_shapes* shapes, int32_t input, int64_t index);
  /* Fails each run in which `condition` is 0. */
  void (*require)(supple_shapes* shapes, supple_size condition, const char* message);
  void (*set_output)(supple_shapes* shapes, int32_t index, int32_t kind, supple_form form);
  void (*set_workspace)(supple_shapes* shapes, supple_size bytes);
  /* Gives the reason why the node can never run, and returns 1. */
  int (*fail)(supple_shapes* shapes, const char* message);
} supple_shapes_api;

/* A shape rule runs when the model is lowered, over symbols, and not for each new shape. */
struct supple_shapes {
  const supple_shapes_api* api;
  const supple_node* node;
  const supple_form* inputs;
  int32_t input_count;
  int32_t output_count;
  void* internal;
};

/* ---- The plug-in ---- */

enum {
  SUPPLE_PURE = 1,       /* It has no effect but its outputs, so it need not run if nothing uses them. */
  SUPPLE_REPLAYABLE = 2, /* A device may record what it launches, and replay that in its place. */
  SUPPLE_BLOCKING = 4    /* `run` returns at once, and unless it fails, `signal` follows. */
};

enum { SUPPLE_ON_CPU = 1, SUPPLE_ON_CUDA = 2 };

typedef struct supple_operator {
  const char* name;                     /* "domain::Name" */
  int (*shapes)(supple_shapes* shapes); /* Null if all outputs are unbounded. */
  int (*run)(supple_call* call);
  uint32_t flags;
  uint32_t devices; /* 0 means the CPU. */
  double timeout;   /* For a blocking operator, in seconds; 0 means none. */
  const int32_t* inline_inputs;
  int32_t inline_input_count;
} supple_operator;

/* An input of which the node reads only the shape has no data. */
typedef struct supple_condition {
  const char* name;
  int (*decide)(supple_call* call, int32_t* result);
} supple_condition;

typedef struct supple_plugin {
  uint32_t abi; /* SUPPLE_PLUGIN_ABI. It comes first in every version. */
  const supple_operator* operators;
  int32_t operator_count;
  const supple_condition* conditions;
  int32_t condition_count;
} supple_plugin;

__attribute__((visibility("default"))) const supple_plugin* supple_get_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
