/* Operators that work on the GPU, for the tests. */

#include <cuda.h>
#include <pthread.h>
#include <supple/plugin.h>

__attribute__((visibility("default"))) int calls = 0;

static CUdeviceptr at(const void* data) { return (CUdeviceptr)data; }

static int like_input(supple_shapes* shapes) {
  shapes->api->set_output(shapes, 0, SUPPLE_EXACT, shapes->inputs[0]);
  shapes->api->set_workspace(shapes, shapes->api->constant(shapes, sizeof(float)));
  return 0;
}

/* Moves the first of some floats to the end, by way of the workspace. */
static int rotate(supple_call* call) {
  const CUdeviceptr x = at(call->inputs[0].data);
  const CUdeviceptr y = at(call->outputs[0].data);
  const size_t rest = call->inputs[0].bytes - sizeof(float);
  ++calls;
  return cuMemcpyDtoDAsync(at(call->workspace), x, sizeof(float), call->stream) ||
         cuMemcpyDtoDAsync(y, x + sizeof(float), rest, call->stream) ||
         cuMemcpyDtoDAsync(y + rest, at(call->workspace), sizeof(float), call->stream);
}

/* Says that it can be replayed, but fails in a capture, as a library that waits for its stream would. */
static int rotate_uncaptured(supple_call* call) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return rotate(call) || cuStreamIsCapturing(call->stream, &status) ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/* Fill(x, byte): the byte is read on the host, from the argument block. */
static int fill(supple_call* call) {
  const unsigned char* byte = call->inputs[1].data;
  if (byte != call->inline_area) return call->api->fail(call, "the byte is not inline");
  return cuMemsetD8Async(at(call->outputs[0].data), *byte, call->outputs[0].bytes, call->stream);
}

static int shape_of(supple_call* call) {
  const int64_t rank = call->inputs[0].rank;
  const supple_tensor* y = call->api->set_output(call, 0, SUPPLE_INT64, 1, &rank);
  const int64_t* shape = call->api->device_shape(call, &call->inputs[0]);
  return shape == NULL || cuMemcpyDtoDAsync(at(y->data), at(shape), y->bytes, call->stream);
}

static CUcontext context;

static void* rotate_aside(void* argument) {
  supple_call own = *(supple_call*)argument;
  const int failed = cuCtxSetCurrent(context) ||
                     cuStreamCreate((CUstream*)&own.stream, CU_STREAM_NON_BLOCKING) || rotate(&own) ||
                     cuStreamSynchronize(own.stream) || cuStreamDestroy(own.stream);
  own.api->signal(argument, failed);
  return NULL;
}

static int start_thread(supple_call* call) {
  pthread_t thread;
  return cuCtxGetCurrent(&context) || pthread_create(&thread, NULL, rotate_aside, call) ||
         pthread_detach(thread);
}

static const int32_t second[] = {1};

static const supple_operator operators[] = {
    {"local::Rotate", like_input, rotate, SUPPLE_PURE, SUPPLE_ON_CUDA},
    {"local::RotateReplayed", like_input, rotate, SUPPLE_PURE | SUPPLE_REPLAYABLE, SUPPLE_ON_CUDA},
    {"local::RotateUncaptured", like_input, rotate_uncaptured, SUPPLE_PURE | SUPPLE_REPLAYABLE,
     SUPPLE_ON_CUDA},
    {"local::RotateAside", like_input, start_thread, SUPPLE_BLOCKING, SUPPLE_ON_CUDA},
    {"local::Fill", like_input, fill, SUPPLE_PURE, SUPPLE_ON_CUDA, .inline_inputs = second,
     .inline_input_count = 1},
    {"local::ShapeOf", NULL, shape_of, SUPPLE_PURE, SUPPLE_ON_CUDA},
};

const supple_plugin* supple_get_plugin(void) {
  static const supple_plugin plugin = {SUPPLE_PLUGIN_ABI, operators, sizeof operators / sizeof *operators};
  return &plugin;
}
