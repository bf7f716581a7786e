/* A plug-in with one operator: example::RunningMax, the largest value so far along a vector.
 *
 *   cc -O2 -shared -fPIC -I PREFIX/include running_max.c -o running_max.so
 */

#include <supple/plugin.h>

static int shapes(supple_shapes* rule) {
  if (rule->input_count != 1 || rule->inputs[0].type != SUPPLE_FLOAT32 || rule->inputs[0].rank != 1)
    return rule->api->fail(rule, "it takes one vector of float32");
  rule->api->set_output(rule, 0, SUPPLE_EXACT, rule->inputs[0]);
  return 0;
}

static int run(supple_call* call) {
  const float* x = call->inputs[0].data;
  float* y = call->outputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i) y[i] = i == 0 || x[i] > y[i - 1] ? x[i] : y[i - 1];
  return 0;
}

const supple_plugin* supple_get_plugin(void) {
  static const supple_operator operators[] = {
      {.name = "example::RunningMax", .shapes = shapes, .run = run, .flags = SUPPLE_PURE}};
  static const supple_plugin plugin = {.abi = SUPPLE_PLUGIN_ABI, .operators = operators, .operator_count = 1};
  return &plugin;
}
