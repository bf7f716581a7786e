#pragma once

#include <deque>

#include <supple/operator.hpp>

namespace supple {

/// A node that the application's own code runs, with its description for C++ and for C.
class CustomNode : public std::enable_shared_from_this<CustomNode> {
 public:
  CustomNode(NodeInfo description, Operator implementation, Condition decision = nullptr);
  CustomNode(const CustomNode&) = delete;
  CustomNode& operator=(const CustomNode&) = delete;

  const NodeInfo node;
  const Operator op;
  const Condition condition;

  const supple_node& c_node() const { return c_node_; }

 private:
  supple_attribute describe(const std::string& name, const Attribute& value);

  supple_node c_node_{};
  std::vector<supple_attribute> attributes_;
  std::deque<std::vector<const char*>> strings_;
  std::deque<supple_tensor> tensors_;
};

/// How an output's shape becomes known. With `opaque`, not even its rank is known ahead.
enum class Sizing : std::uint8_t { exact, bounded, unbounded, opaque };

/// The type with this number in the C ABI. Throws `RunError` if there is none.
DataType data_type_from_c(std::int32_t number);

supple_tensor to_c(const Tensor& tensor);

}  // namespace supple
