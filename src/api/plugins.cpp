#include "api/plugins.hpp"

#include <dlfcn.h>

#include "base/custom_node.hpp"
#include "base/error.hpp"
#include "runtime/invocation.hpp"

namespace supple::api {
namespace {

/// Shows a shape rule's `Shapes` to C.
class ShapesForC {
 public:
  static void run(int (*rule)(supple_shapes*), Shapes& shapes) {
    ShapesForC self(shapes);
    std::vector<std::vector<supple_size>> sizes(shapes.input_count());
    std::vector<supple_form> inputs;
    for (int i = 0; i < shapes.input_count(); ++i) {
      for (const Shapes::Size size : shapes.input_shape(i)) sizes[i].push_back(size.handle);
      inputs.push_back({sizes[i].data(), static_cast<std::int32_t>(sizes[i].size()),
                        static_cast<std::int32_t>(shapes.input_type(i).value_or(DataType{SUPPLE_NO_TYPE}))});
    }
    const CustomNode described(shapes.node(), {});
    supple_shapes block{&api,
                        &described.c_node(),
                        inputs.data(),
                        shapes.input_count(),
                        static_cast<std::int32_t>(shapes.node().output_types.size()),
                        &self};
    const int status = rule(&block);
    if (self.failure_) throw ModelError(*self.failure_);
    require<ModelError>(status == 0, "its shape rule returned {}", status);
  }

 private:
  explicit ShapesForC(Shapes& shapes) : shapes_(shapes) {}

  /// No exception may cross the C ABI. After one, the rule goes on with a size that is never used.
  template <class Work>
  static supple_size guarded(supple_shapes* block, const Work& work) noexcept {
    auto& self = *static_cast<ShapesForC*>(block->internal);
    try {
      if (!self.failure_) return work(self.shapes_).handle;
    } catch (const std::exception& error) {
      self.failure_ = error.what();
    }
    return 0;
  }

  static Shapes::Size set_output(Shapes& shapes, std::int32_t index, std::int32_t kind, supple_form form) {
    if (kind == SUPPLE_UNBOUNDED) {
      shapes.set_unbounded(
          index, form.type == SUPPLE_NO_TYPE ? std::nullopt : std::optional(data_type_from_c(form.type)),
          form.rank < 0 ? std::nullopt : std::optional(form.rank));
      return {};
    }
    require<ModelError>(form.rank >= 0 && (kind == SUPPLE_EXACT || kind == SUPPLE_BOUNDED),
                        "output {} has no valid kind and rank", index);
    Shapes::Sizes sizes;
    for (const supple_size handle : std::span(form.sizes, form.rank)) sizes.push_back({&shapes, handle});
    (shapes.*(kind == SUPPLE_EXACT ? &Shapes::set_exact : &Shapes::set_bounded))(
        index, data_type_from_c(form.type), sizes);
    return {};
  }

  static const supple_shapes_api api;
  Shapes& shapes_;
  std::optional<std::string> failure_;
};

constexpr supple_shapes_api ShapesForC::api{
    .constant =
        [](supple_shapes* block, std::int64_t value) {
          return guarded(block, [&](Shapes& shapes) { return shapes.constant(value); });
        },
    .compute =
        [](supple_shapes* block, std::int32_t operation, supple_size a, supple_size b) {
          return guarded(block, [&](Shapes& shapes) {
            return shapes.compute(static_cast<Shapes::Operation>(operation), {&shapes, a}, {&shapes, b});
          });
        },
    .element =
        [](supple_shapes* block, std::int32_t input, std::int64_t index) {
          return guarded(block, [&](Shapes& shapes) {
            const Shapes::Sizes values = shapes.input_values(input);
            require<ModelError>(0 <= index && index < std::ssize(values), "input {} has no element {}", input,
                                index);
            return values[index];
          });
        },
    .require =
        [](supple_shapes* block, supple_size condition, const char* message) {
          guarded(block, [&](Shapes& shapes) {
            return shapes.require({&shapes, condition}, message), Shapes::Size();
          });
        },
    .set_output =
        [](supple_shapes* block, std::int32_t index, std::int32_t kind, supple_form form) {
          guarded(block, [&](Shapes& shapes) { return set_output(shapes, index, kind, form); });
        },
    .set_workspace =
        [](supple_shapes* block, supple_size bytes) {
          guarded(block, [&](Shapes& shapes) {
            return shapes.set_workspace({&shapes, bytes}), Shapes::Size();
          });
        },
    .fail =
        [](supple_shapes* block, const char* message) {
          guarded(block, [&](Shapes&) -> Shapes::Size { throw ModelError(message); });
          return 1;
        }};

void check_status(Call call, int status) {
  if (status != 0) runtime::Invocation::of(call.block()).throw_failure(fmt::format("it returned {}", status));
}

Operator to_operator(const supple_operator& given) {
  require<InputError>(given.name != nullptr && given.run != nullptr,
                      "an operator lacks its name or its run function");
  Operator op{.run = [run = given.run](Call call) { check_status(call, run(&call.block())); },
              .pure = (given.flags & SUPPLE_PURE) != 0,
              .replayable = (given.flags & SUPPLE_REPLAYABLE) != 0,
              .blocking = (given.flags & SUPPLE_BLOCKING) != 0,
              .timeout = given.timeout > 0 ? std::optional(given.timeout) : std::nullopt,
              .inline_inputs = {given.inline_inputs, given.inline_inputs + given.inline_input_count}};
  if (given.shapes != nullptr)
    op.shapes = [rule = given.shapes](Shapes& shapes) { ShapesForC::run(rule, shapes); };
  if (given.devices != 0 && (given.devices & SUPPLE_ON_CPU) == 0) op.devices.clear();
  if ((given.devices & SUPPLE_ON_CUDA) != 0) op.devices.emplace_back("cuda");
  return op;
}

Condition to_condition(const supple_condition& given) {
  require<InputError>(given.name != nullptr && given.decide != nullptr,
                      "a condition lacks its name or its function");
  return [decide = given.decide](Call call) {
    std::int32_t result = 0;
    check_status(call, decide(&call.block(), &result));
    return result;
  };
}

}  // namespace

Plugin load_plugin(const std::filesystem::path& path) try {
  // An absolute path keeps the loader from searching other folders.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail<InputError>("it cannot be loaded: {}", dlerror());
  const auto entry = reinterpret_cast<decltype(&supple_get_plugin)>(dlsym(library, "supple_get_plugin"));
  require<InputError>(entry != nullptr, "it does not export supple_get_plugin");
  const supple_plugin* given = entry();
  require<InputError>(given != nullptr, "its supple_get_plugin returned null");
  require<InputError>(given->abi == SUPPLE_PLUGIN_ABI,
                      "it has ABI version {}, and this Supple needs {}: build it again", given->abi,
                      SUPPLE_PLUGIN_ABI);
  Plugin plugin;
  for (int i = 0; i < given->operator_count; ++i) {
    Operator op = to_operator(given->operators[i]);
    plugin.operators.emplace_back(given->operators[i].name, std::move(op));
  }
  for (int i = 0; i < given->condition_count; ++i) {
    Condition condition = to_condition(given->conditions[i]);
    plugin.conditions.emplace_back(given->conditions[i].name, std::move(condition));
  }
  return plugin;
} catch (const std::exception& error) {
  fail<InputError>("plug-in {}: {}", quote(path.string()), error.what());
}

}  // namespace supple::api
