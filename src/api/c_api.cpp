#include <supple/model.hpp>

#include "api/c_values.hpp"

using namespace supple;
using namespace supple::api;

struct supple_error {
  supple_error_kind kind;
  std::string message;
};

struct supple_model {
  Model model;
  OwnedTensors inputs{model.inputs()};
  OwnedTensors outputs{model.outputs()};
};

struct supple_context {
  Context context;
};

struct supple_trace {
  Trace trace;
};

struct supple_profile {
  Profile profile;
};

namespace {

/// For when not even an error can be allocated. Its message fits in the string itself.
supple_error* out_of_memory() noexcept {
  static supple_error error{SUPPLE_RUN_ERROR, "out of memory"};
  return &error;
}

template <class E>
bool is(const std::exception& error) {
  return dynamic_cast<const E*>(&error) != nullptr;
}

supple_error_kind kind_of(const std::exception& error) {
  if (is<ModelError>(error)) return SUPPLE_MODEL_ERROR;
  if (is<UnsupportedError>(error)) return SUPPLE_UNSUPPORTED_ERROR;
  if (is<InputError>(error)) return SUPPLE_INPUT_ERROR;
  if (is<RunError>(error) || is<std::bad_alloc>(error)) return SUPPLE_RUN_ERROR;
  if (is<DeadlineError>(error)) return SUPPLE_DEADLINE_ERROR;
  return is<DeviceError>(error) ? SUPPLE_DEVICE_ERROR : SUPPLE_OTHER_ERROR;
}

template <class Work>
supple_error* guarded(const Work& work) noexcept {
  try {
    try {
      work();
      return nullptr;
    } catch (const std::exception& error) {
      return new supple_error{kind_of(error), error.what()};
    } catch (...) {  // A plug-in may throw anything.
      return new supple_error{SUPPLE_OTHER_ERROR, "an unknown exception"};
    }
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

/// Sets `*result` to a new `Made` of what `make` gives.
template <class Made, class Result, class Make>
supple_error* create(Result** result, const Make& make) noexcept {
  return guarded([&] {
    Result*& place = given(result, "the place for the result");
    place = new Made{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` handles it.
  });
}

const Model& model_of(const supple_model* model) { return given(model, "the model").model; }

template <class Handle>
auto& context_of(Handle* context) {
  return given(context, "the context").context;
}

LoadOptions load_options(const supple_load_options* options) {
  LoadOptions result;
  if (options == nullptr) return result;
  if (options->device != nullptr) result.device = options->device;
  if (options->precision != nullptr) result.precision = parse_precision(options->precision);
  result.threads = options->threads;
  result.optimize = options->unoptimized == 0;
  result.skip_padding = options->skip_padding != 0;
  if (options->check_floats != 0) result.check_floats = options->check_floats > 0;
  if (options->seed != nullptr) result.seed = *options->seed;
  result.memory_limit = options->memory_limit;
  if (options->failure_dump != nullptr) result.failure_dump = options->failure_dump;
  result.last_position = from_c(options->last_position);
  for (const std::string& path : from_c(options->plugins)) result.plugins.emplace_back(path);
  return result;
}

RunOptions run_options(const supple_run_options* options) {
  RunOptions result;
  if (options == nullptr) return result;
  if (options->outputs.items != nullptr) result.outputs = from_c(options->outputs);
  result.into = from_c(options->into);
  if (options->timeout != 0) result.timeout = options->timeout;
  result.stream = options->stream;
  return result;
}

void tell(const FloatStatus& status, uint32_t* bits, const supple_texts** node) {
  uint32_t& word = given(bits, "the place for the bits");
  if (node != nullptr)
    *node = new OwnedTexts(std::vector<std::string>(status.label.empty() ? 0 : 1, status.node));
  word = (status.overflow ? SUPPLE_OVERFLOW : 0) | (status.invalid ? SUPPLE_INVALID : 0) |
         (status.divide_by_zero ? SUPPLE_DIVIDE_BY_ZERO : 0);
}

}  // namespace

const char* supple_version() { return version(); }

supple_error_kind supple_error_kind_of(const supple_error* error) { return error->kind; }
const char* supple_error_message(const supple_error* error) { return error->message.c_str(); }

void supple_error_free(supple_error* error) {
  if (error != out_of_memory()) delete error;
}

void supple_texts_free(const supple_texts* texts) { delete static_cast<const OwnedTexts*>(texts); }
void supple_tensors_free(const supple_tensors* tensors) { delete static_cast<const OwnedTensors*>(tensors); }
void supple_model_free(supple_model* model) { delete model; }
void supple_context_free(supple_context* context) { delete context; }
void supple_trace_free(supple_trace* trace) { delete trace; }
void supple_profile_free(supple_profile* profile) { delete profile; }

supple_error* supple_devices(const supple_texts** names) { return create<OwnedTexts>(names, devices); }

supple_error* supple_load(const char* path, const supple_load_options* options, supple_model** model) {
  return create<supple_model>(model,
                              [&] { return Model::load(&given(path, "the path"), load_options(options)); });
}

supple_error* supple_load_bytes(const void* bytes, size_t size, const supple_load_options* options,
                                supple_model** model) {
  return create<supple_model>(model, [&] {
    return Model::load(given_list(static_cast<const std::byte*>(bytes), size, "the model's bytes"),
                       load_options(options));
  });
}

const supple_tensors* supple_model_inputs(const supple_model* model) { return &model->inputs; }
const supple_tensors* supple_model_outputs(const supple_model* model) { return &model->outputs; }

const char* supple_model_metadata(const supple_model* model, const char* key) {
  for (const auto& [name, value] : model->model.metadata()) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

supple_error* supple_model_run(const supple_model* model, const supple_named_tensor* inputs,
                               size_t input_count, const supple_run_options* options,
                               const supple_tensors** outputs) {
  return create<OwnedTensors>(outputs, [&] {
    return model_of(model).run(from_c(supple_tensors{input_count, inputs}), run_options(options));
  });
}

supple_error* supple_context_create(const supple_model* model, const supple_carry* carry, size_t carry_count,
                                    supple_context** context) {
  return create<supple_context>(context, [&] {
    ContextOptions options;
    for (const auto& [output, input] : given_list(carry, carry_count, "carry"))
      options.carry.emplace(&given(output, "a carried output"), &given(input, "a carried input"));
    return model_of(model).context(options);
  });
}

supple_error* supple_context_copy(const supple_context* context, supple_context** copy) {
  return create<supple_context>(copy, [&] { return context_of(context).copy(); });
}

supple_error* supple_context_run(supple_context* context, const supple_named_tensor* inputs,
                                 size_t input_count, const supple_run_options* options,
                                 const supple_tensors** outputs) {
  return create<OwnedTensors>(outputs, [&] {
    return context_of(context).run(from_c(supple_tensors{input_count, inputs}), run_options(options));
  });
}

void supple_context_cancel(supple_context* context) { context->context.cancel(); }

supple_error* supple_context_state(const supple_context* context, const supple_tensors** state) {
  return create<OwnedTensors>(state, [&] {
    NamedTensors values;
    for (const std::string& name : context_of(context).state_names())
      values.push_back({name, context->context.state(name)});
    return values;
  });
}

supple_error* supple_context_set_state(supple_context* context, const supple_named_tensor* value) {
  return guarded([&] {
    for (const auto& [name, tensor] : from_c(supple_tensors{1, value}))
      context_of(context).set_state(name, tensor);
  });
}

supple_error* supple_context_select(supple_context* context, const int64_t* rows, size_t row_count) {
  return guarded([&] { context_of(context).select(given_list(rows, row_count, "rows")); });
}

supple_error* supple_context_reset(supple_context* context) {
  return guarded([&] { context_of(context).reset(); });
}

supple_error* supple_model_float_status(const supple_model* model, int debug, uint32_t* bits,
                                        const supple_texts** node) {
  return guarded([&] { tell(model_of(model).float_status(debug != 0), bits, node); });
}

supple_error* supple_model_clear_float_status(const supple_model* model, int debug) {
  return guarded([&] { model_of(model).clear_float_status(debug != 0); });
}

supple_error* supple_context_float_status(const supple_context* context, int debug, uint32_t* bits,
                                          const supple_texts** node) {
  return guarded([&] { tell(context_of(context).float_status(debug != 0), bits, node); });
}

supple_error* supple_context_clear_float_status(supple_context* context, int debug) {
  return guarded([&] { context_of(context).clear_float_status(debug != 0); });
}

supple_error* supple_trace_start(const supple_model* model, supple_trace** trace) {
  return create<supple_trace>(trace, [&] { return model_of(model).trace(); });
}

supple_error* supple_trace_lines(const supple_trace* trace, const supple_texts** lines) {
  return create<OwnedTexts>(lines, [&] { return given(trace, "the trace").trace.lines(); });
}

supple_error* supple_profile_start(const supple_model* model, supple_profile** profile) {
  return create<supple_profile>(profile, [&] { return model_of(model).profile(); });
}

supple_error* supple_profile_save(const supple_profile* profile, const char* path) {
  return guarded([&] { given(profile, "the profile").profile.save(&given(path, "the path")); });
}
