#pragma once

#include <map>
#include <unordered_map>

#include "lower/draft.hpp"
#include "runtime/custom_kernels.hpp"

namespace supple::lower {

/// Turns the nodes that compute into layouts and launches, at the end of the current region.
class Emitter {
 public:
  explicit Emitter(Draft& draft) : draft_(draft) {}

  /// Where regions are added from now on.
  void enter(const ir::Graph* graph, runtime::Block* block);
  /// Opens one if need be.
  DraftRegion& region();
  /// Makes the next launch start a new region, as the host has to act first.
  void close_region() { is_open_ = false; }

  /// A `Concat` need not be emitted: whatever reads it then joins it, and another `Concat` does so in its own
  /// place.
  void emit(const ir::Node& node);
  /// For a `Concat` whose first part already lies where the whole will, or a `Scatter` into such.
  void append(const ir::Node& node);

  /// Gives the slot of a value that is opaque, or whose size a custom operator decides.
  using SlotOf = std::function<runtime::SlotId(ir::Value)>;
  void custom(const ir::Node& node, const SlotOf& slot_of);
  void ask(const ir::Node& node);
  void prefetch(const ir::Prefetch& op, ir::Value x);

  void settle(const ir::Settle& op, const ir::Values& inputs, const SlotOf& slot_of);
  void get_status(const ir::GetStatus& op, ir::Value result);
  void clear_status(const ir::ClearStatus& op);

  Layout layout(ir::Value value);
  void define(ir::Value value, Layout layout) { layouts_[value.id()] = std::move(layout); }
  /// A value that something else leaves in a slot, with room for `padded` if that is given.
  void define_in_slot(ir::Value value, runtime::SlotId slot, const Shape* padded = nullptr);

  /// A new dense buffer, which the current region is to write.
  Layout allocate(DataType type, const Shape& sizes, const Axes& order);
  /// A new buffer with the same elements.
  Layout clone(const Layout& source, const Axes& order);

  /// The model's nodes that new launches work for.
  ir::Origins origins;

 private:
  template <class Parameters>
  std::pair<DraftLaunch&, Parameters&> start(Dim elements) {
    DraftLaunch& launch = region().launches.emplace_back();
    launch.origins = origins;
    return {launch, launch.start<Parameters>(elements)};
  }

  /// `effort` is the number of operations for each element of the output.
  template <class Parameters>
  std::pair<DraftLaunch&, Parameters&> start(const Layout& output, Dim effort = 0) {
    const auto started = start<Parameters>(product(output.sizes));
    started.first.effort = effort;
    return started;
  }

  // emit_movement.cpp
  Layout lower(const ir::Constant& op, ir::Value result);
  Layout lower(const ir::Literal& op, ir::Value result);
  Layout lower(const ir::Iota& op, ir::Value result);
  Layout lower(const ir::Reshape& op, ir::Value result);
  Layout lower(const ir::Expand& op, ir::Value result);
  Layout lower(const ir::Transpose& op, ir::Value result);
  Layout lower(const ir::Slice& op, ir::Value result);
  Layout lower(const ir::Concat& op, ir::Value result);
  Layout lower(const ir::Gather& op, ir::Value result);
  Layout lower(const ir::Scatter& op, ir::Value result);
  void scatter_into(const Layout& output, ir::Value result);
  std::vector<Layout> index_layouts(std::span<const ir::Value> indices, const Shape& shape);
  void copy(const Layout& source, const Layout& target);
  /// Copies the parts of a `Concat` from number `first` on.
  void copy_parts(ir::Value result, std::size_t first, const Layout& target);
  /// The layout itself if it is dense in this order, and otherwise a copy that is.
  Layout dense(const Layout& source, const Axes& order);
  Layout dense(ir::Value value) { return dense(layout(value), row_major(value.rank())); }

  // emit_arithmetic.cpp
  Layout lower(const ir::Map& op, ir::Value result);
  Layout lower(const ir::Reduce& op, ir::Value result);
  Layout lower(const ir::Blend& op, ir::Value result);
  Layout lower(const ir::Accumulate& op, ir::Value result);
  Layout lower(const ir::Softmax& op, ir::Value result);
  Layout lower(const ir::Normalize& op, ir::Value result);
  /// `x` made dense with `axes` side by side, the order that it then has, and its three sizes.
  std::tuple<Layout, Axes, Shape> as_lines(ir::Value x, const Axes& axes);
  static void set_tape(DraftLaunch& launch, math::Tape& field, const ir::Tape& tape,
                       const std::vector<DataType>& inputs);

  // emit_selection.cpp
  Layout lower(const ir::Locate& op, ir::Value result);
  Layout lower(const ir::Top& op, ir::Value result);
  Layout lower(const ir::Search& op, ir::Value result);
  Layout lower(const ir::Random& op, ir::Value result);

  // emit_heavy.cpp
  Layout lower(const ir::MatMul& op, ir::Value result);
  Layout lower(const ir::Conv& op, ir::Value result);
  Layout lower(const ir::Pool& op, ir::Value result);
  Layout lower(const ir::Attention& op, ir::Value result);
  bool is_packable(const Layout& layout) const;
  /// A convolution of int32, as a product with a copy of its windows.
  Layout lower_with_patches(const ir::Conv& op, ir::Value result);
  Layout lower(const ir::QuantizedProduct& op, ir::Value result);
  /// The epilogue's inputs as matrices, whose columns are the last axis in `order`.
  std::vector<Layout> flat_epilogue_inputs(ir::Value result, const Axes& order);
  /// The constant matrices that lie side by side in `b`; none if it is not made of such.
  std::vector<Layout> packable_parts(ir::Value b);
  void set_constant(DraftLaunch& launch, math::ConstantView& field, const Layout& layout);
  /// The layout itself if its last stride is 1, and otherwise a copy.
  Layout with_adjacent_rows(ir::Value value);
  std::vector<Layout> epilogue_inputs(ir::Value result, const Shape& shape);
  static void set_epilogue(DraftLaunch& launch, math::Epilogue& field, const ir::Tape& tape,
                           const std::vector<Layout>& inputs);

  // emit_services.cpp
  struct DraftPort {
    ir::Custom::Result form;
    std::optional<Layout> place;
    runtime::SlotId slot = runtime::no_base;
  };
  std::vector<DraftPort> input_ports(const ir::Node& node, const SlotOf& slot_of);
  static void set_ports(DraftLaunch& launch, math::Array<runtime::Port>& field,
                        const std::vector<DraftPort>& ports, bool written);
  template <class Kind>
  void call_out(const std::shared_ptr<const CustomNode>& node, const std::vector<DraftPort>& inputs,
                const std::vector<DraftPort>& outputs, Dim workspace_bytes, int index);

  Draft& draft_;
  std::map<const ir::Node*, int> events_;
  std::unordered_map<int, std::optional<Layout>> layouts_;  // By value.
  std::unordered_map<const Weight*, int> weight_buffers_;
  const ir::Graph* graph_ = nullptr;
  runtime::Block* block_ = nullptr;
  bool is_open_ = false;
  math::MatMul* last_product_ = nullptr;  // With constant weights.
};

}  // namespace supple::lower
