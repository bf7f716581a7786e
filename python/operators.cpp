// Python functions as operators and conditions. The library calls them without the GIL.

#include "operators.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <unordered_map>

#include <supple/error.hpp>
#include <supple/objects.hpp>

#include "errors.hpp"
#include "values.hpp"

namespace supple::python {
namespace {

nb::handle kept(nb::handle keep, nb::handle object) {
  nb::borrow<nb::list>(keep).append(object);
  return object;
}

/// An `Exception` becomes the cause of a `RunError`; Ctrl-C and the like go through as they are.
template <class Work>
auto in_python(const Work& work) {
  return with_gil([&] {
    try {
      return work();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw Interruption{std::current_exception()};
      throw_caused_by(error.value());
    }
  });
}

nb::object kept_array(const Tensor& tensor) {
  return tensor ? to_python(tensor.owner() ? tensor : tensor.clone(), Access::read_only) : nb::none();
}

nb::dict attributes_of(const NodeInfo& node) {
  nb::dict attributes;
  for (const auto& [name, value] : node.attributes) {
    attributes[name.c_str()] = std::visit(
        []<class T>(const T& held) {
          if constexpr (std::is_same_v<T, Tensor>) {
            return kept_array(held);
          } else if constexpr (std::is_same_v<T, std::string>) {
            return nb::object(to_str(held));
          } else {
            return nb::cast(held);
          }
        },
        value);
  }
  return attributes;
}

/// A result that `is_late` comes on any thread, perhaps after the run has ended.
void store_outputs(Call call, nb::handle result, bool is_late) {
  const bool is_several = nb::isinstance<nb::tuple>(result) || nb::isinstance<nb::list>(result);
  const std::size_t count = is_several ? nb::len(result) : result.is_none() ? 0 : 1;
  if (count != static_cast<std::size_t>(call.output_count())) {
    throw RunError("it returned " + std::to_string(count) + " values, but the node has " +
                   std::to_string(call.output_count()) + " outputs");
  }
  for (int i = 0; i < call.output_count(); ++i) {
    nb::object array = is_several ? nb::object(result[i]) : nb::borrow(result);
    Tensor value;
    try {
      value = view_gpu_tensor(array, "its result");
      if (!value && !is_array(array)) array = helper("supple._operators", "as_output")(array);
      if (!value) value = view_array(array, "its result");
    } catch (const InputError& error) {
      throw RunError(error.what());
    }
    if (holds_handles(value.type()) && is_late)
      throw RunError("strings must be returned at once, not in a Future");
    if (holds_handles(value.type())) value = keep_for_run(value);
    const Tensor output = call.set_output(i, value.type(), value.shape());
    if (!value.is_on_host() || !output.is_on_host()) {
      copy(value, output);
    } else if (value.size() > 0) {
      std::memcpy(output.data(), value.data(), value.size_in_bytes());
    }
  }
}

void finish_later(Call call, nb::handle future) {
  future.attr("add_done_callback")(nb::cpp_function([call](nb::handle done) {
    std::optional<std::string> failure;
    try {
      store_outputs(call, done.attr("result")(), true);
    } catch (const nb::python_error& error) {
      failure = summary(error.value());
    } catch (const std::exception& error) {
      failure = error.what();
    }
    call.signal(failure);
  }));
}

/// What a function that wants it gets before its arrays.
struct CallInfo {
  nb::object node;
  std::uint64_t context_id;
  std::uint64_t step;
  std::uintptr_t stream;
};

struct Function {
  struct Known {
    nb::handle attributes;  // Null if there are none.
    nb::handle node;
  };

  nb::handle keep;
  nb::handle function;
  bool wants_call = false;
  std::unordered_map<const NodeInfo*, Known> nodes;  // Guarded by the GIL.

  void run(Call call) {
    auto known = nodes.find(&call.node());
    if (known == nodes.end()) {
      const NodeInfo& node = call.node();
      known =
          nodes
              .emplace(&node, Known{node.attributes.empty() ? nb::handle() : kept(keep, attributes_of(node)),
                                    kept(keep, nb::cast(node))})
              .first;
    }
    const auto& [attributes, node] = known->second;
    const int first = wants_call ? 1 : 0;
    const nb::object arguments = nb::steal(PyTuple_New(first + call.input_count()));
    if (wants_call) {
      const supple_call& block = call.block();
      const CallInfo info{nb::borrow(node), block.context_id, block.step,
                          reinterpret_cast<std::uintptr_t>(block.stream)};
      PyTuple_SET_ITEM(arguments.ptr(), 0, nb::cast(info).release().ptr());
    }
    for (int i = 0; i < call.input_count(); ++i) {
      PyTuple_SET_ITEM(arguments.ptr(), first + i, kept_array(call.input(i)).release().ptr());
    }
    const nb::object result = nb::steal(PyObject_Call(function.ptr(), arguments.ptr(), attributes.ptr()));
    if (!result.is_valid()) throw nb::python_error();
    if (!is_array(result) && nb::hasattr(result, "add_done_callback")) return finish_later(call, result);
    store_outputs(call, result, false);
    call.signal();
  }
};

/// Any function may return a `Future`, so all are blocking. That also gives them inputs which they can keep.
Operator to_operator(nb::handle given, nb::handle keep) {
  const nb::object declared = helper("supple._operators", "declare")(given);
  const auto function = std::make_shared<Function>(keep, kept(keep, nb::getattr(declared, "function")),
                                                   nb::cast<bool>(declared.attr("wants_call")));
  Operator op{.run = [function](Call call) { in_python([&] { function->run(call); }); },
              .pure = nb::cast<bool>(declared.attr("pure")),
              .blocking = true,
              .timeout = nb::cast<std::optional<double>>(declared.attr("timeout")),
              .devices = nb::cast<std::vector<std::string>>(declared.attr("devices"))};
  if (declared.attr("shapes").is_none()) return op;
  op.shapes = [rule = kept(keep, nb::getattr(declared, "shapes"))](Shapes& shapes) {
    in_python([&] { helper("supple._shapes", "apply")(rule, nb::cast(&shapes, nb::rv_policy::reference)); });
  };
  return op;
}

Condition to_condition(nb::handle given, nb::handle keep) {
  if (PyCallable_Check(given.ptr()) == 0) throw InputError("a condition must be a function");
  return [function = kept(keep, given)](Call call) {
    return in_python([&] {
      const auto& reads = call.node().attributes.find("reads");
      nb::list arguments;
      for (int i = 0; i < call.input_count(); ++i) {
        const bool by_value = std::get<std::vector<std::int64_t>>(reads->second)[i] != 0;
        arguments.append(by_value ? kept_array(call.input(i)) : nb::tuple(nb::cast(call.input(i).shape())));
      }
      const nb::object answer = function(*arguments);
      return nb::cast<std::int32_t>(PyLong_CheckExact(answer.ptr()) != 0 && answer >= nb::int_(INT32_MIN) &&
                                            answer <= nb::int_(INT32_MAX)
                                        ? answer
                                        : helper("supple._operators", "as_answer")(answer));
    });
  };
}

DataType type_from(nb::handle dtype) {
  nb::object sample = helper("numpy", "empty")(0, dtype);
  return view_array(sample, "a declared output").type();
}

nb::object dtype_or_none(std::optional<DataType> type) { return type ? to_dtype(*type) : nb::none(); }

/// The raw form, with sizes as numbers that stand for them. `supple._shapes` dresses it up.
void bind_shapes(nb::module_& module) {
  using Handles = std::vector<supple_size>;
  static constexpr auto handles = [](const Shapes::Sizes& sizes) {
    Handles result;
    for (const Shapes::Size size : sizes) result.push_back(size.handle);
    return result;
  };
  static constexpr auto sizes = [](Shapes& rule, const Handles& given) {
    Shapes::Sizes result;
    for (const supple_size handle : given) result.push_back({&rule, handle});
    return result;
  };
  nb::class_<Shapes>(module, "_Rule")
      .def_prop_ro("node", &Shapes::node, nb::rv_policy::copy)
      .def_prop_ro("input_count", &Shapes::input_count)
      .def("input_type", [](Shapes& self, int index) { return dtype_or_none(self.input_type(index)); })
      .def("input_shape", [](Shapes& self, int index) { return handles(self.input_shape(index)); })
      .def("input_values", [](Shapes& self, int index) { return handles(self.input_values(index)); })
      .def("constant", [](Shapes& self, std::int64_t value) { return self.constant(value).handle; })
      .def("compute",
           [](Shapes& self, int operation, supple_size a, supple_size b) {
             return self.compute(static_cast<Shapes::Operation>(operation), {&self, a}, {&self, b}).handle;
           })
      .def("fixed",
           [](Shapes& self, supple_size size) {
             return self.fixed({&self, size});
           })
      .def("specialize",
           [](Shapes& self, supple_size size) {
             return self.specialize({&self, size});
           })
      .def("set_exact",
           [](Shapes& self, int index, nb::handle dtype, const Handles& shape) {
             self.set_exact(index, type_from(dtype), sizes(self, shape));
           })
      .def("set_bounded",
           [](Shapes& self, int index, nb::handle dtype, const Handles& shape) {
             self.set_bounded(index, type_from(dtype), sizes(self, shape));
           })
      .def("set_unbounded", [](Shapes& self, int index, nb::handle dtype, int rank) {
        self.set_unbounded(index, type_from(dtype), rank);
      });
}

}  // namespace

void bind_operator_types(nb::module_& module) {
  nb::class_<NodeInfo>(module, "Node")
      .def_ro("name", &NodeInfo::name)
      .def_ro("domain", &NodeInfo::domain)
      .def_ro("op_type", &NodeInfo::op_type)
      .def_ro("opset", &NodeInfo::opset)
      .def_prop_ro("attributes", attributes_of)
      .def_prop_ro(
          "serialized",
          [](const NodeInfo& self) { return nb::bytes(self.serialized.data(), self.serialized.size()); })
      .def_prop_ro("output_dtypes",
                   [](const NodeInfo& self) {
                     nb::list dtypes;
                     for (const auto type : self.output_types) dtypes.append(dtype_or_none(type));
                     return dtypes;
                   })
      .def("__repr__",
           [](const NodeInfo& self) { return nb::str("Node({} {!r})").format(self.op_type, self.name); });
  nb::class_<CallInfo>(module, "Call")
      .def_ro("node", &CallInfo::node)
      .def_ro("context_id", &CallInfo::context_id)
      .def_ro("step", &CallInfo::step)
      .def_ro("stream", &CallInfo::stream);
  bind_shapes(module);
}

nb::list add_python_operators(LoadOptions& options, nb::handle operators, nb::handle conditions,
                              nb::handle fallback) {
  nb::list keep;
  if (!operators.is_none()) {
    for (const auto [name, given] : as_dict(operators))
      options.operators[name_of(name)] = to_operator(given, keep);
  }
  if (!conditions.is_none()) {
    for (const auto [name, given] : as_dict(conditions))
      options.conditions[name_of(name)] = to_condition(given, keep);
  }
  if (fallback.is_none()) return keep;
  options.fallback = [provide = kept(keep, helper("supple._fallback", "provider")(fallback)),
                      keep = nb::handle(keep)](const NodeInfo& node) {
    return in_python([&] {
      const nb::object given = provide(node);
      return given.is_none() ? std::nullopt : std::optional(to_operator(given, keep));
    });
  };
  return keep;
}

std::function<void(const NodeValues&)> to_watcher(nb::handle function) {
  const std::shared_ptr<nb::object> shared(new nb::object(nb::weakref(function)), [](nb::object* held) {
    if (!nb::is_alive()) return;  // The interpreter has gone, and the reference with it.
    with_gil([&] { delete held; });
  });
  return [function = shared](const NodeValues& values) {
    in_python([&] {
      const auto copies = [](const std::vector<Tensor>& tensors) {
        nb::list arrays;
        for (const Tensor& tensor : tensors) arrays.append(kept_array(tensor));
        return arrays;
      };
      const nb::object show = (*function)();
      if (!show.is_none()) show(to_str(values.name), copies(values.inputs), copies(values.outputs));
    });
  };
}

}  // namespace supple::python
