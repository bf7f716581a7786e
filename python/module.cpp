#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <supple/supple.hpp>

#include "errors.hpp"
#include "operators.hpp"
#include "subscribers.hpp"
#include "values.hpp"

namespace supple::python {
namespace {

using namespace nb::literals;
using Names = std::optional<std::vector<std::string>>;

/// A context with its model, whose inputs say what type a list should become.
struct BoundContext {
  Context context;
  Model model;
};

/// A model or context that keeps its Python operators and conditions alive.
template <class T>
nb::object holding_functions(T value, nb::handle functions) {
  nb::object wrapped = nb::cast(std::move(value));
  wrapped.attr("_functions") = functions;
  return wrapped;
}

/// Python handles signals only in the main thread, so no other waits for the GIL.
void check_signals() {
  if (gettid() != getpid()) return;
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw Interruption{std::make_exception_ptr(nb::python_error())};
  });
}

template <class Runner>
nb::dict run(Runner& runner, const Model& model, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout, nb::handle stream) {
  RunOptions options{std::move(outputs), {}, timeout, check_signals, stream_handle(stream)};
  const Feeds inputs(model, feeds, options.stream);
  std::optional<nb::dict> buffers;
  if (!into.is_none()) {
    buffers = nb::borrow<nb::dict>(helper("supple._inputs", "as_dict")(into));
    for (const auto [key, buffer] : *buffers) {
      const std::string name = name_of(key);
      const Tensor on_gpu = view_gpu_tensor(buffer, name, options.stream, true);
      options.into.push_back({name, on_gpu ? on_gpu : view_buffer(buffer, name)});
    }
  }
  NamedTensors results;
  without_gil([&] { results = runner.run(inputs.tensors, options); });
  nb::dict arrays;
  for (const auto& [name, tensor] : results) {
    const nb::str key = to_str(name);
    arrays[key] = buffers && buffers->contains(key) ? nb::object((*buffers)[key]) : to_python(tensor);
  }
  return arrays;
}

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list shape;
  for (const auto& [size, name] : *info.shape) {
    shape.append(size ? nb::cast(*size) : name.empty() ? nb::none() : nb::object(to_str(name)));
  }
  return nb::tuple(shape);
}

void bind_descriptions(nb::module_& module) {
  nb::class_<FloatStatus>(module, "FloatStatus")
      .def_ro("overflow", &FloatStatus::overflow)
      .def_ro("invalid", &FloatStatus::invalid)
      .def_ro("divide_by_zero", &FloatStatus::divide_by_zero)
      .def_prop_ro("node",
                   [](const FloatStatus& self) {
                     return self.label.empty() ? nb::none() : nb::object(to_str(self.node));
                   })
      .def_prop_ro(
          "label",
          [](const FloatStatus& self) { return self.label.empty() ? nb::none() : nb::cast(self.label); })
      .def("__bool__", [](const FloatStatus& self) { return static_cast<bool>(self); })
      .def("__repr__", [](nb::handle self) {
        return nb::str(
                   "FloatStatus(overflow={0.overflow}, invalid={0.invalid}, "
                   "divide_by_zero={0.divide_by_zero}, node={0.node!r})")
            .format(self);
      });

  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_prop_ro("name", [](const TensorInfo& self) { return to_str(self.name); })
      .def_prop_ro("dtype",
                   [](const TensorInfo& self) { return self.dtype ? to_dtype(*self.dtype) : nb::none(); })
      .def_prop_ro("type", &type_name)
      .def_prop_ro("shape", shape_of)
      .def("__repr__", [](const TensorInfo& self) {
        return nb::str("TensorInfo(name={!r}, dtype={}, shape={})")
            .format(to_str(self.name), self.dtype ? type_name(self) : "None", shape_of(self));
      });
}

void bind_context(nb::module_& module) {
  nb::class_<BoundContext> type(module, "Context", nb::dynamic_attr());
  type.def(
          "run",
          [](BoundContext& self, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout, nb::handle stream) {
            return run(self.context, self.model, feeds, std::move(outputs), into, timeout, stream);
          },
          "feeds"_a, "outputs"_a = nb::none(), "into"_a = nb::none(), "timeout"_a = nb::none(),
          "stream"_a = nb::none())
      .def_prop_ro("state",
                   [](nb::handle self) { return nb::module_::import_("supple._state").attr("State")(self); })
      .def("_state_names", [](const BoundContext& self) { return self.context.state_names(); })
      .def("_get_state",
           [](const BoundContext& self, std::string_view name) { return to_array(self.context.state(name)); })
      .def("_set_state",
           [](BoundContext& self, nb::handle values) {
             const Feeds feeds(self.model, values);
             for (const auto& [name, tensor] : feeds.tensors) self.context.set_state(name, tensor);
           })
      .def(
          "select",
          [](BoundContext& self, const std::vector<std::int64_t>& rows) {
            without_gil([&] { self.context.select(rows); });
          },
          "rows"_a)
      .def("copy",
           [](nb::pointer_and_handle<BoundContext> self) {
             return holding_functions(BoundContext{self.p->context.copy(), self.p->model},
                                      self.h.attr("_functions"));
           })
      .def(
          "float_status",
          [](const BoundContext& self, bool debug) { return self.context.float_status(debug); },
          "debug"_a = false)
      .def(
          "clear_float_status",
          [](BoundContext& self, bool debug) { self.context.clear_float_status(debug); }, "debug"_a = false)
      .def("reset", [](BoundContext& self) { self.context.reset(); })
      .def("cancel", [](BoundContext& self) { self.context.cancel(); })
      .def("close", [](BoundContext& self) { self.context.close(); });
  support_with(type, [](BoundContext& self) { self.context.close(); });
}

Stage parse_stage(std::string_view name) {
  if (name == "imported") return Stage::imported;
  if (name == "optimized") return Stage::optimized;
  if (name == "program") return Stage::program;
  throw InputError("the stage must be \"imported\", \"optimized\" or \"program\"");
}

void bind_model(nb::module_& module) {
  nb::class_<Model> type(module, "Model", nb::dynamic_attr());
  type.def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("metadata",
                   [](const Model& self) {
                     nb::dict metadata;
                     for (const auto& [key, value] : self.metadata()) metadata[to_str(key)] = to_str(value);
                     return metadata;
                   })
      .def(
          "run",
          [](const Model& self, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout,
             nb::handle stream) { return run(self, self, feeds, std::move(outputs), into, timeout, stream); },
          "feeds"_a, "outputs"_a = nb::none(), "into"_a = nb::none(), "timeout"_a = nb::none(),
          "stream"_a = nb::none())
      .def(
          "context",
          [](nb::pointer_and_handle<Model> self,
             const std::optional<std::map<std::string, std::string>>& carry) {
            const ContextOptions options = carry ? ContextOptions{*carry} : ContextOptions{};
            return holding_functions(BoundContext{self.p->context(options), *self.p},
                                     self.h.attr("_functions"));
          },
          "carry"_a = nb::none())
      .def("float_status", &Model::float_status, "debug"_a = false)
      .def("clear_float_status", &Model::clear_float_status, "debug"_a = false)
      .def_prop_ro("repairs", &Model::repairs)
      .def("statistics",
           [](const Model& self) {
             const Statistics totals = self.statistics();
             nb::dict values;
             values["variants_lowered"] = totals.variants_lowered;
             values["plans_built"] = totals.plans_built;
             values["launches_planned"] = totals.launches_planned;
             values["planning_seconds"] = totals.planning_seconds;
             return values;
           })
      .def(
          "inspect",
          [](const Model& self, std::string_view stage, bool dot, nb::handle feeds) {
            const Feeds examples(self, feeds.is_none() ? nb::dict() : nb::borrow(feeds));
            return without_gil([&] { return self.inspect(parse_stage(stage), dot, examples.tensors); });
          },
          "stage"_a = "program", "dot"_a = false, "feeds"_a = nb::none())
      .def("close", &Model::close);
  support_with(type, [](Model& self) { self.close(); });
  bind_subscribers(module, type);
}

nb::object load(nb::handle source, std::string device, std::optional<int> threads, bool optimize,
                bool prefetch, const std::optional<std::string>& precision, std::optional<bool> check_floats,
                std::optional<std::uint64_t> seed, std::optional<std::int64_t> memory_limit,
                std::optional<std::filesystem::path> failure_dump,
                std::optional<std::vector<std::filesystem::path>> plugins, nb::handle operators,
                nb::handle conditions, nb::handle fallback, bool skip_padding, Names last_position) {
  LoadOptions options{.device = std::move(device),
                      .threads = threads.value_or(0),
                      .optimize = optimize,
                      .prefetch = prefetch,
                      .precision = precision ? std::optional(parse_precision(*precision)) : std::nullopt,
                      .skip_padding = skip_padding,
                      .last_position = std::move(last_position).value_or(std::vector<std::string>()),
                      .check_floats = check_floats,
                      .seed = seed,
                      .memory_limit = memory_limit.value_or(0),
                      .failure_dump = std::move(failure_dump).value_or(""),
                      .plugins = std::move(plugins).value_or(std::vector<std::filesystem::path>())};
  const nb::list functions = add_python_operators(options, operators, conditions, fallback);
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    const nb::bytes bytes(source);
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    return holding_functions(without_gil([&] { return Model::load(view, options); }), functions);
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) throw nb::type_error("a model must be given as a path or as bytes");
  return holding_functions(without_gil([&] { return Model::load(path, options); }), functions);
}

}  // namespace
}  // namespace supple::python

NB_MODULE(_core, module) {
  using namespace supple::python;
  import_numpy();
  bind_errors(module);
  bind_descriptions(module);
  bind_gpu_tensor(module);
  bind_operator_types(module);
  bind_context(module);
  bind_model(module);
  module.def("load", load, "model"_a, nb::kw_only(), "device"_a = "cpu", "threads"_a = nb::none(),
             "optimize"_a = true, "prefetch"_a = true, "precision"_a = nb::none(),
             "check_floats"_a = nb::none(), "seed"_a = nb::none(), "memory_limit"_a = nb::none(),
             "failure_dump"_a = nb::none(), "plugins"_a = nb::none(), "operators"_a = nb::none(),
             "conditions"_a = nb::none(), "fallback"_a = nb::none(), "skip_padding"_a = false,
             "last_position"_a = nb::none());
  module.def("devices", supple::devices);
  module.attr("__version__") = supple::version();
}
