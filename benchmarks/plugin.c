/* The native operator of the `custom` row. */

#include <string.h>
#include <supple/plugin.h>

static int like_input(supple_shapes* shapes) {
  shapes->api->set_output(shapes, 0, SUPPLE_EXACT, shapes->inputs[0]);
  return 0;
}

static int copy(supple_call* call) {
  memcpy(call->outputs[0].data, call->inputs[0].data, (size_t)call->inputs[0].bytes);
  return 0;
}

const supple_plugin* supple_get_plugin(void) {
  static const supple_operator op = {
      .name = "benchmark::Copy", .shapes = like_input, .run = copy, .flags = SUPPLE_PURE};
  static const supple_plugin plugin = {.abi = SUPPLE_PLUGIN_ABI, .operators = &op, .operator_count = 1};
  return &plugin;
}
