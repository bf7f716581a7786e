#include "base/custom_node.hpp"

#include "base/error.hpp"

namespace supple {

CustomNode::CustomNode(NodeInfo description, Operator implementation, Condition decision)
    : node(std::move(description)), op(std::move(implementation)), condition(std::move(decision)) {
  for (const auto& [name, value] : node.attributes) attributes_.push_back(describe(name, value));
  c_node_ = {node.name.c_str(), attributes_.data(), std::ssize(attributes_), node.serialized.data(),
             std::ssize(node.serialized)};
}

supple_attribute CustomNode::describe(const std::string& name, const Attribute& value) {
  supple_attribute attribute{.name = name.c_str()};
  const auto add = [&]<class T>(const T* values, std::size_t count) {
    attribute.count = static_cast<std::int64_t>(count);
    if constexpr (std::is_same_v<T, std::int64_t>) {
      attribute.integers = values;
    } else if constexpr (std::is_same_v<T, float>) {
      attribute.floats = values;
    } else if constexpr (std::is_same_v<T, Tensor>) {
      attribute.tensor = &tensors_.emplace_back(to_c(*values));
    } else {
      std::vector<const char*>& texts = strings_.emplace_back();
      for (const std::string& text : std::span(values, count)) texts.push_back(text.c_str());
      attribute.strings = texts.data();
    }
  };
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (requires { typename T::value_type; } && !std::is_same_v<T, std::string>) {
          add(held.data(), held.size());
        } else {
          add(&held, 1);
        }
      },
      value);
  return attribute;
}

DataType data_type_from_c(std::int32_t number) {
  if (const TypeInfo* info = find_type(number); info != nullptr && !holds_handles(info->type))
    return info->type;
  fail<RunError>("{} is not an element type that a plug-in can make", number);
}

supple_tensor to_c(const Tensor& tensor) {
  if (!tensor) return {};
  return {tensor.data(), tensor.size_in_bytes(), tensor.shape().data(),
          static_cast<std::int32_t>(tensor.shape().size()), static_cast<std::int32_t>(tensor.type())};
}

}  // namespace supple
