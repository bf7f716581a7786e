#include "api/operators.hpp"

#include "api/plugins.hpp"
#include "base/error.hpp"
#include "ops/custom.hpp"
#include "runtime/custom_kernels.hpp"

namespace supple::api {
namespace {

template <class Value>
void add_unique(std::map<std::string, Value>& all, std::string name, const Value& value) {
  for (const std::string_view standard : {"ai.onnx::", "::"}) {
    if (name.starts_with(standard)) name.erase(0, standard.size());
  }
  if (!all.emplace(name, value).second) fail<InputError>("{} is registered twice", quote(name));
}

ops::Operator checked(const std::string& name, const Operator& op, const std::string& device) {
  if (!op.run) fail<InputError>("the operator {} has no function", quote(name));
  if (op.timeout && !(op.blocking && *op.timeout > 0)) {
    fail<InputError>("the operator {} has a timeout, so it must be blocking and that positive", quote(name));
  }
  // A model on a GPU can call an operator on the host, too.
  return ops::custom_operator(op, device != "cpu" && runtime::runs_on_gpu(op) ? "cuda" : "cpu");
}

}  // namespace

ops::Registry gather_operators(const LoadOptions& options) {
  std::map<std::string, Operator> operators;
  std::map<std::string, Condition> conditions = options.conditions;
  for (const auto& [name, op] : options.operators) add_unique(operators, name, op);
  for (const std::filesystem::path& path : options.plugins) {
    const Plugin plugin = load_plugin(path);
    for (const auto& [name, op] : plugin.operators) add_unique(operators, name, op);
    for (const auto& [name, condition] : plugin.conditions) add_unique(conditions, name, condition);
  }
  std::erase_if(conditions, [](const auto& entry) { return !entry.second; });

  ops::Registry registry(&ops::standard_operators());
  registry.add("ai.supple::Condition", ops::condition_operator(std::move(conditions)));
  for (const auto& [name, op] : operators) registry.add(escape(name), checked(name, op, options.device));
  if (options.fallback) {
    registry.fallback = [&options](const NodeInfo& node) -> std::optional<ops::Operator> {
      const std::optional<Operator> op = options.fallback(node);
      return op ? std::optional(checked(node.op_type, *op, options.device)) : std::nullopt;
    };
  }
  return registry;
}

}  // namespace supple::api
