#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <supple/supple.hpp>

#include "arrays.hpp"

namespace supple::python {
namespace {

using namespace nb::literals;
using Names = std::optional<std::vector<std::string>>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// A context with its model, whose inputs say what type a list should become.
struct BoundContext {
  Context context;
  Model model;
};

nb::object helper(const char* name) { return nb::module_::import_("supple._inputs").attr(name); }

std::string name_of(nb::handle key) {
  std::string_view name;
  if (!nb::try_cast(key, name))
    throw InputError(std::string("a name must be a str, not ") + nb::repr(key).c_str());
  return std::string(name);
}

nb::dict as_dict(nb::handle mapping) {
  return nb::isinstance<nb::dict>(mapping) ? nb::borrow<nb::dict>(mapping)
                                           : nb::borrow<nb::dict>(helper("as_dict")(mapping));
}

/// Tensors that view Python's values, which this keeps alive.
class Feeds {
 public:
  Feeds(const Model& model, nb::handle mapping) {
    const nb::dict feeds = as_dict(mapping);
    tensors.reserve(feeds.size());
    arrays_.reserve(feeds.size());
    for (const auto [key, value] : feeds) {
      std::string name = name_of(key);
      nb::object& array = arrays_.emplace_back(nb::borrow(value));
      if (!is_array(array)) array = helper("as_array")(model, key, value);
      Tensor tensor = view_array(array, name);
      tensors.push_back({std::move(name), std::move(tensor)});
    }
  }

  NamedTensors tensors;

 private:
  std::vector<nb::object> arrays_;
};

void check_signals() {
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

template <class Runner>
nb::dict run(Runner& runner, const Model& model, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout) {
  const Feeds inputs(model, feeds);
  RunOptions options{std::move(outputs), {}, timeout, check_signals};
  std::optional<nb::dict> buffers;
  if (!into.is_none()) {
    buffers = nb::borrow<nb::dict>(helper("as_dict")(into));
    for (const auto [key, buffer] : *buffers)
      options.into.push_back({name_of(key), view_buffer(buffer, name_of(key))});
  }
  NamedTensors results;
  {
    const nb::gil_scoped_release unlocked;
    results = runner.run(inputs.tensors, options);
  }
  nb::dict arrays;
  for (const auto& [name, tensor] : results) {
    const nb::str key(name.data(), name.size());
    arrays[key] = buffers && buffers->contains(key) ? nb::object((*buffers)[key]) : to_array(tensor);
  }
  return arrays;
}

template <class Class, class Close>
void support_with(Class& type, Close close) {
  type.def("__enter__", [](nb::handle self) { return nb::borrow(self); });
  type.def("__exit__", [close](typename Class::Type& self, const nb::args& /*error*/) { close(self); });
}

void bind_errors(nb::module_& module) {
  const nb::exception<Error> base(module, "Error");
  nb::exception<ModelError>(module, "ModelError", base);
  nb::exception<UnsupportedError>(module, "UnsupportedError", base);
  nb::exception<InputError>(module, "InputError", base);
  nb::exception<RunError>(module, "RunError", base);
  nb::exception<DeadlineError>(module, "DeadlineError", base);
  nb::exception<DeviceError>(module, "DeviceError", base);
}

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list shape;
  for (const auto& [size, name] : *info.shape) {
    shape.append(size ? nb::cast(*size) : name.empty() ? nb::none() : nb::cast(name));
  }
  return nb::tuple(shape);
}

void bind_descriptions(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype",
                   [](const TensorInfo& self) { return self.dtype ? to_dtype(*self.dtype) : nb::none(); })
      .def_prop_ro("shape", shape_of)
      .def("__repr__", [](const TensorInfo& self) {
        return nb::str("TensorInfo(name={!r}, dtype={}, shape={})")
            .format(self.name, self.dtype ? supple::name_of(*self.dtype) : "None", shape_of(self));
      });

  nb::class_<Trace> trace(module, "Trace");
  trace.def_prop_ro("lines", &Trace::lines).def("stop", [](Trace& self) { self.stop(); });
  support_with(trace, [](Trace& self) { self.stop(); });

  nb::class_<Profile> profile(module, "Profile");
  profile.def_prop_ro("table", &Profile::table)
      .def("__str__", &Profile::table)
      .def("stop", [](Profile& self) { self.stop(); });
  support_with(profile, [](Profile& self) { self.stop(); });
}

void bind_context(nb::module_& module) {
  nb::class_<BoundContext> type(module, "Context");
  type.def(
          "run",
          [](BoundContext& self, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout) {
            return run(self.context, self.model, feeds, std::move(outputs), into, timeout);
          },
          "feeds"_a, "outputs"_a = nb::none(), "into"_a = nb::none(), "timeout"_a = nb::none())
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
          [](BoundContext& self, const std::vector<std::int64_t>& rows) { self.context.select(rows); },
          "rows"_a, Unlocked())
      .def(
          "copy",
          [](const BoundContext& self) {
            return BoundContext{self.context.copy(), self.model};
          },
          Unlocked())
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
  nb::class_<Model> type(module, "Model");
  type.def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("optional_inputs", &Model::optional_inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("metadata", &Model::metadata)
      .def(
          "run",
          [](const Model& self, nb::handle feeds, Names outputs, nb::handle into,
             std::optional<double> timeout) {
            return run(self, self, feeds, std::move(outputs), into, timeout);
          },
          "feeds"_a, "outputs"_a = nb::none(), "into"_a = nb::none(), "timeout"_a = nb::none())
      .def(
          "context",
          [](const Model& self, const std::optional<std::map<std::string, std::string>>& carry) {
            return BoundContext{self.context(carry ? ContextOptions{*carry} : ContextOptions{}), self};
          },
          "carry"_a = nb::none())
      .def("trace", &Model::trace)
      .def("profile", &Model::profile)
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
            return self.inspect(parse_stage(stage), dot, examples.tensors);
          },
          "stage"_a = "program", "dot"_a = false, "feeds"_a = nb::none())
      .def("close", &Model::close);
  support_with(type, [](Model& self) { self.close(); });
}

Model load(nb::handle source, std::string device, std::optional<int> threads, bool optimize,
           std::optional<std::int64_t> memory_limit) {
  const LoadOptions options{std::move(device), threads.value_or(0), optimize, memory_limit.value_or(0)};
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    const nb::bytes bytes(source);
    const std::span view(static_cast<const std::byte*>(bytes.data()), bytes.size());
    const nb::gil_scoped_release unlocked;
    return Model::load(view, options);
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) throw nb::type_error("a model must be given as a path or as bytes");
  const nb::gil_scoped_release unlocked;
  return Model::load(path, options);
}

}  // namespace
}  // namespace supple::python

NB_MODULE(_core, module) {
  using namespace supple::python;
  import_numpy();
  bind_errors(module);
  bind_descriptions(module);
  bind_context(module);
  bind_model(module);
  module.def("load", load, "model"_a, nb::kw_only(), "device"_a = "cpu", "threads"_a = nb::none(),
             "optimize"_a = true, "memory_limit"_a = nb::none());
  module.def("devices", supple::devices);
  module.attr("__version__") = supple::version();
}
