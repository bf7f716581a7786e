/* Operators of every kind, for the tests. */

#include <pthread.h>
#include <string.h>
#include <supple/plugin.h>
#include <unistd.h>

#ifndef ABI
#define ABI SUPPLE_PLUGIN_ABI
#endif

static int64_t count_of(const supple_tensor* floats) { return floats->bytes / (int64_t)sizeof(float); }

static int like_input(supple_shapes* shapes) {
  if (shapes->inputs[0].type != SUPPLE_FLOAT32) return shapes->api->fail(shapes, "it takes only float32");
  shapes->api->set_output(shapes, 0, SUPPLE_EXACT, shapes->inputs[0]);
  return 0;
}

static int scale(supple_call* call) {
  const float factor = call->node->attribute_count > 0 ? call->node->attributes[0].floats[0] : 2;
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  for (int64_t i = 0; i < count_of(&call->inputs[0]); ++i) y[i] = factor * x[i];
  return 0;
}

/* Repeat(x, n): x, n times over, by way of the workspace. */
static int repeat_shapes(supple_shapes* shapes) {
  const supple_shapes_api* api = shapes->api;
  const supple_size times = api->element(shapes, 1, 0);
  api->require(shapes, api->compute(shapes, SUPPLE_LESS, times, api->constant(shapes, 10)),
               "too many {copies}");
  const supple_size size = api->compute(shapes, SUPPLE_MULTIPLY, shapes->inputs[0].sizes[0], times);
  api->set_output(shapes, 0, SUPPLE_EXACT, (supple_form){&size, 1, SUPPLE_FLOAT32});
  api->set_workspace(shapes,
                     api->compute(shapes, SUPPLE_MULTIPLY, size, api->constant(shapes, sizeof(float))));
  return 0;
}

static int repeat(supple_call* call) {
  const supple_tensor* x = &call->inputs[0];
  for (int64_t at = 0; at < call->workspace_bytes; at += x->bytes)
    memcpy((char*)call->workspace + at, x->data, x->bytes);
  if (call->workspace_bytes > 0) memcpy(call->outputs[0].data, call->workspace, call->workspace_bytes);
  return 0;
}

static int bounded_by_input(supple_shapes* shapes) {
  shapes->api->set_output(shapes, 0, SUPPLE_BOUNDED, shapes->inputs[0]);
  return 0;
}

static int positives(supple_call* call) {
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  int64_t found = 0;
  for (int64_t i = 0; i < count_of(&call->inputs[0]); ++i) {
    if (x[i] > 0) y[found++] = x[i];
    if (x[i] == 999) found += 100;
  }
  return call->api->set_output(call, 0, SUPPLE_FLOAT32, 1, &found) == NULL;
}

static int some_vector(supple_shapes* shapes) {
  shapes->api->set_output(shapes, 0, SUPPLE_UNBOUNDED, (supple_form){NULL, 1, SUPPLE_FLOAT32});
  return 0;
}

/* 0, 1, ... up to x[0]; for a negative one, it forgets its output. */
static int count_up(supple_call* call) {
  const int64_t size = (int64_t) * (const float*)call->inputs[0].data;
  if (size < 0) return 0;
  const supple_tensor* y = call->api->set_output(call, 0, SUPPLE_FLOAT32, 1, &size);
  for (int64_t i = 0; y != NULL && i < size; ++i) ((float*)y->data)[i] = (float)i;
  return y == NULL;
}

/* Gives what it sees in its block: a header, then each input's offset in the inline area or -1, and that
 * area. */
static int reflect(supple_call* call) {
  const int64_t size = 4 + call->input_count;
  const int64_t area = SUPPLE_INLINE_BYTES;
  int64_t* facts = call->api->set_output(call, 0, SUPPLE_INT64, 1, &size)->data;
  facts[0] = (int64_t)call->context_id;
  facts[1] = (int64_t)call->step;
  facts[2] = call->inline_bytes;
  facts[3] = strcmp(call->node->name, "facts") == 0;
  for (int32_t i = 0; i < call->input_count; ++i) {
    const uintptr_t offset = (uintptr_t)call->inputs[i].data - (uintptr_t)call->inline_area;
    facts[4 + i] = offset < SUPPLE_INLINE_BYTES ? (int64_t)offset : -1;
  }
  memcpy(call->api->set_output(call, 1, SUPPLE_UINT8, 1, &area)->data, call->inline_area, area);
  memcpy(call->api->set_output(call, 2, SUPPLE_UINT8, 1, call->inputs[0].shape)->data, call->inputs[0].data,
         call->inputs[0].bytes);
  return 0;
}

/* Goes wrong in the way that x[0] picks. */
static int misbehave(supple_call* call) {
  switch ((int)*(const float*)call->inputs[0].data) {
    case 1: return call->api->fail(call, "the flux is off");
    case 2: return 7;
    case 3: call->api->input(call, 1); return 0;
    case 4: call->api->output(call, -1); return 0;
    default: return scale(call);
  }
}

/* Sleeps for x[0] milliseconds; a negative x[0] is a failure. */
static void* work_slowly(void* argument) {
  supple_call* call = argument;
  const float milliseconds = *(const float*)call->inputs[0].data;
  if (milliseconds > 0) usleep((useconds_t)(1000 * milliseconds));
  call->api->signal(call, milliseconds < 0 ? call->api->fail(call, "it went wrong later") : scale(call));
  return NULL;
}

static int start_thread(supple_call* call) {
  pthread_t thread;
  return pthread_create(&thread, NULL, work_slowly, call) != 0 || pthread_detach(thread) != 0;
}

static int is_long(supple_call* call, int32_t* result) {
  if (call->inputs[0].data != NULL) return call->api->fail(call, "it wants only the shape");
  *result = call->inputs[0].shape[0] > 2;
  return 0;
}

static const int32_t both[] = {0, 1};

static const supple_operator operators[] = {
    {"local::Scale", like_input, scale, SUPPLE_PURE},
    {"local::Repeat", repeat_shapes, repeat, SUPPLE_PURE},
    {"local::Positives", bounded_by_input, positives, SUPPLE_PURE},
    {"local::CountUp", some_vector, count_up, SUPPLE_PURE},
    {"local::Reflect", NULL, reflect, .inline_inputs = both, .inline_input_count = 2},
    {"local::Misbehave", like_input, misbehave},
    {"local::Slow", like_input, start_thread, SUPPLE_BLOCKING},
    {"local::Hurried", like_input, start_thread, SUPPLE_BLOCKING, .timeout = 0.25},
    {"local::OnlyCuda", like_input, scale, .devices = SUPPLE_ON_CUDA},
};
static const supple_condition conditions[] = {{"is_long", is_long}};

const supple_plugin* supple_get_plugin(void) {
  static const supple_plugin plugin = {ABI, operators, sizeof operators / sizeof *operators, conditions, 1};
  return &plugin;
}
