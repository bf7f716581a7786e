#pragma once

// The few operations that every ONNX operator is expanded into. ir/build.hpp makes them, and has their
// shape rules. A value's axes are logical: lowering chooses how they lie in memory.

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/custom_node.hpp"
#include "base/weight.hpp"
#include "ir/dim.hpp"
#include "math/kernels.hpp"

namespace supple::ir {

struct Node;

using Axes = std::vector<int>;
/// The instructions of a `math::Tape`, whose inputs are values of the node.
using Tape = std::vector<math::Instruction>;

struct Constant {
  static constexpr const char* name = "constant";
  std::shared_ptr<Weight> weight;
  bool operator==(const Constant&) const = default;
};

/// An int64 tensor of a fixed shape, whose elements the host works out.
struct Literal {
  static constexpr const char* name = "literal";
  std::vector<Dim> elements;
  bool operator==(const Literal&) const = default;
};

/// The int64 vector 0, 1, 2 and so on.
struct Iota {
  static constexpr const char* name = "iota";
  bool operator==(const Iota&) const = default;
};

// These four are views, which usually cost no kernel.

struct Reshape {
  static constexpr const char* name = "reshape";
  bool operator==(const Reshape&) const = default;
};

/// Broadcasts to the output's shape. Axes align at the right; in each run, each of the input's has the
/// output's size or size 1.
struct Expand {
  static constexpr const char* name = "expand";
  bool operator==(const Expand&) const = default;
};

/// Output axis `i` is input axis `order[i]`.
struct Transpose {
  static constexpr const char* name = "transpose";
  Axes order;
  bool operator==(const Transpose&) const = default;
};

/// Along `axis`, output position `i` is input position `start + i * step`.
struct Slice {
  static constexpr const char* name = "slice";
  int axis = 0;
  Dim start;
  int64_t step = 1;
  bool operator==(const Slice&) const = default;
};

struct Concat {
  static constexpr const char* name = "concat";
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

// Where an input is said to broadcast, its axes align at the right, and each of its sizes is the very `Dim`
// of the output or the constant 1.

/// Inputs: data, then indices that broadcast to the output. Along each axis of the data, the position is
/// that of the output's axis `sources[axis]`, or comes from the next indices if that is `indexed`.
struct Gather {
  static constexpr const char* name = "gather";
  static constexpr int indexed = -1;
  Axes sources;
  bool operator==(const Gather&) const = default;
};

/// Inputs: data, updates, then indices that broadcast to the updates. Gives the data, with each update stored
/// where a `Gather` of the updates' shape would take it from, or combined with what is there.
struct Scatter {
  static constexpr const char* name = "scatter";
  Axes sources;
  std::optional<math::Reducer> reducer;
  /// What the data holds at those places means nothing, so carried state may be written where it lies.
  bool fills_gaps = false;
  bool operator==(const Scatter&) const = default;
};

/// The positions of its input's true elements, as `[rank, count]`. See `math::Locate`.
struct Locate {
  static constexpr const char* name = "locate";
  bool operator==(const Locate&) const = default;
};

/// Positions along the last axis, as many as the output has. See `math::Top`.
struct Top {
  static constexpr const char* name = "top";
  bool largest = true;
  bool sorted = true;
  bool operator==(const Top&) const = default;
};

/// Inputs: running totals `[rows, columns]`, fractions `[rows, count]`. See `math::Search`.
struct Search {
  static constexpr const char* name = "search";
  bool operator==(const Search&) const = default;
};

/// Elementwise work on inputs that broadcast. Before fusion, the tape is one instruction.
struct Map {
  static constexpr const char* name = "map";
  Tape tape;
  bool operator==(const Map&) const = default;
};

// Where the next ones compute in float32, they read and write 16-bit floats as well, except as a bias or a
// norm's scale. A product or a convolution narrows its result by a Cast at the end of its epilogue.

/// The `axes` are sorted, and stay with size 1. The `arg` reducers take one.
struct Reduce {
  static constexpr const char* name = "reduce";
  math::Reducer reducer{};
  Axes axes;
  bool operator==(const Reduce&) const = default;
};

/// Inputs: floats, then int64 indices and weights `[groups, taps, count]`. See `math::Blend`. There is one
/// group, or one for each position of the first axis.
struct Blend {
  static constexpr const char* name = "blend";
  int axis = 0;
  bool operator==(const Blend&) const = default;
};

struct Accumulate {
  static constexpr const char* name = "accumulate";
  math::Reducer reducer{};
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
  bool operator==(const Accumulate&) const = default;
};

/// Over the last axis, in float32.
struct Softmax {
  static constexpr const char* name = "softmax";
  bool logarithm = false;
  bool operator==(const Softmax&) const = default;
};

/// Inputs: x, scale or null, bias or null; the last two have the shape `[last size of x]`.
/// Over the last axis, in float32. See `math::Normalize`.
struct Normalize {
  static constexpr const char* name = "normalize";
  bool center = false;
  float epsilon = 0;
  bool operator==(const Normalize&) const = default;
};

/// The nodes that a fault in a kernel's own sums is blamed on, whatever is fused with it. There are several
/// only where products were merged, each with its share of the columns.
struct Blame {
  struct Part {
    math::Origin origin = nullptr;
    Dim columns;
  };
  std::vector<Part> parts;
  bool operator==(const Blame& /*other*/) const { return true; }
};

// In the next four, input 0 of the tape is the float32 result so far. Its other inputs are the node's inputs
// from `first_tape_input` on, which broadcast to that result. An empty tape does nothing.

/// Inputs: a `[..., rows, depth]`, b `[..., depth, columns]`, bias `[columns]` or null. The leading axes of a
/// and b broadcast. Only float32 has a bias or an epilogue.
///
/// A b of two axes that is a view of a constant, or a `Concat` of such views along axis 1, is packed straight
/// from those constants.
struct MatMul {
  static constexpr const char* name = "matmul";
  Tape epilogue;
  Blame blame;
  bool operator==(const MatMul&) const = default;
};

/// See `math::Window`.
struct Window {
  Dim size = 1;
  Dim stride = 1;
  Dim dilation = 1;
  Dim pad_before = 0;
  Dim pad_after = 0;
  bool operator==(const Window&) const = default;
};

/// Inputs: x `[batch, channels, spatial...]`, filter `[outputs, channels / groups, taps...]`, bias
/// `[outputs]` or null. In float32, or in int32 with no bias and no epilogue.
struct Conv {
  static constexpr const char* name = "conv";
  int64_t groups = 1;
  std::vector<Window> windows;
  Tape epilogue;
  Blame blame;
  bool operator==(const Conv&) const = default;
};

/// A `MatMul`, or with windows a `Conv`, whose weights stay small integers. See math/quantized.hpp.
///
/// Inputs: x, steps in the place of b or the filter, bias or null, scales or null, and zero points. The last
/// two are `[blocks, columns]`. All but x and the bias are constants, which are packed as a `MatMul`'s b is.
struct QuantizedProduct {
  static constexpr const char* name = "quantized_product";
  static constexpr int steps_input = 1;
  static constexpr int scales_input = 3;
  static constexpr int zero_points_input = 4;
  int64_t block = 0;  ///< 0 for a `math::IntegerProduct`.
  int bits = 8;
  int zero_point = 0;
  bool takes_scale = false;
  int64_t groups = 1;
  std::vector<Window> windows;
  Tape epilogue;
  Blame blame;
  bool operator==(const QuantizedProduct&) const = default;
};

/// Inputs: query, key and value, each `[batch, heads, positions, features]` with the same batch; the heads of
/// the last two divide the query's. The tape works on the scaled scores, `[batch, heads, queries, keys]`.
/// In float32. See `math::Attention`.
///
/// With `longest`, the batch is 1 and holds sequences side by side. A fourth input has where they start, and
/// the scores are `[sequences, heads, longest, longest]`. See `math::RaggedAttention`.
struct Attention {
  static constexpr const char* name = "attention";
  float scale = 1;
  bool zero_nan = false;
  Tape scores;
  Blame blame;
  std::optional<Dim> longest;
  bool operator==(const Attention&) const = default;
};

/// Over the spatial axes of `[batch, channels, spatial...]`, in float32.
struct Pool {
  static constexpr const char* name = "pool";
  math::Pooling pooling{};
  std::vector<Window> windows;
  bool operator==(const Pool&) const = default;
};

/// A size or a shape that an error message shows, with the values that it has in the failing run.
struct Detail {
  Detail(Dim size) : sizes{size} {}                                 // NOLINT(google-explicit-constructor)
  Detail(int64_t size) : sizes{size} {}                             // NOLINT(google-explicit-constructor)
  Detail(Shape shape) : sizes(std::move(shape)), is_shape(true) {}  // NOLINT(google-explicit-constructor)
  Shape sizes;
  bool is_shape = false;
  bool operator==(const Detail&) const = default;
};

// The rest have effects: they bind symbols, may stop the run, or call the application. They are never merged
// or moved. See `Node::must_run` for which may be removed.

/// Fails the run unless `condition` holds. `message` has a `{}` for each detail.
struct Require {
  static constexpr const char* name = "require";
  Dim condition;
  std::string message;
  std::vector<Detail> details;
  bool operator==(const Require&) const = default;
};

/// Text as the message of a `Require` with no details.
std::string verbatim(std::string_view text);

/// Brings its input, an integer or boolean tensor, to the host, and binds a symbol to each element.
struct Read {
  static constexpr const char* name = "read";
  std::vector<Dim> symbols;
  bool operator==(const Read&) const = default;
};

/// Draws new float32 or float64 numbers, evenly from between 0 and 1.
struct Random {
  static constexpr const char* name = "random";
  std::optional<std::uint64_t> seed;  ///< In place of the model's.
  bool operator==(const Random&) const = default;
};

/// Runs the node's graph number `choice`, or the last if there is no such graph. The graphs have no inputs.
/// Each size of an output that is a new symbol is bound by it.
struct If {
  static constexpr const char* name = "if";
  Dim choice;
  bool operator==(const If&) const = default;
};

/// Inputs: the initial states. The body takes the trip's number and the states, and gives the next states,
/// then elements to stack. Outputs: the last states, then the stacks.
struct Loop {
  static constexpr const char* name = "loop";
  Dim trips;      ///< At most.
  Dim continues;  ///< Evaluated after each trip.
  bool operator==(const Loop&) const = default;
};

/// The rest of a source graph, to be lowered when its inputs are there. Its outputs are opaque.
struct Resume {
  static constexpr const char* name = "resume";
  std::any rest;          ///< Known only to the importer.
  bool must_run = false;  ///< Whether it does more than give its outputs.
  bool operator==(const Resume& other) const { return this == &other; }
};

/// Starts loading `bytes` of its input into a cache, from the byte `offset` on. It has no output.
struct Prefetch {
  static constexpr const char* name = "prefetch";
  int64_t offset = 0;
  Dim bytes;
  bool operator==(const Prefetch&) const = default;
};

/// Calls a custom operator; inputs may be null or opaque. A blocking one is a start, which has the inputs,
/// and a wait, which has the outputs. An output that is not exact binds a new symbol for each size.
struct Custom {
  static constexpr const char* name = "custom";
  enum class Phase : std::uint8_t { whole, start, wait };
  struct Result {
    std::optional<DataType> type;
    Sizing sizing{};
    Shape shape;  ///< As declared.
  };
  std::shared_ptr<const CustomNode> node;
  std::vector<Result> results;
  Dim workspace_bytes = 0;
  Phase phase = Phase::whole;
  const Node* start = nullptr;  ///< Of a wait.
  bool operator==(const Custom& other) const { return this == &other; }
};

/// Binds the symbol `result` to what a condition answers. An input is null if only its form is passed.
struct Ask {
  static constexpr const char* name = "condition";
  std::shared_ptr<const CustomNode> node;
  Dim result;
  std::vector<std::pair<DataType, Shape>> forms;
  bool operator==(const Ask& other) const { return this == &other; }
};

/// Its outputs are its inputs. No pass can see through it, so work stays on its own side.
struct Barrier {
  static constexpr const char* name = "barrier";
  bool operator==(const Barrier&) const = default;
};

/// Stands for the `math::FloatStatus`, as the last input of a watched tape.
struct StatusArea {
  static constexpr const char* name = "status";
  bool operator==(const StatusArea&) const = default;
};

/// Inputs: a value or null for each result, then the operands of the kernel before it. See `math::Settle`.
struct Settle {
  static constexpr const char* name = "settle";
  struct Result {
    math::Evidence source{};
    std::uint8_t watch = 0;
    math::Origin origin = nullptr;
    bool operator==(const Result&) const = default;
  };
  std::vector<Result> results;
  bool operator==(const Settle&) const = default;
};

struct GetStatus {
  static constexpr const char* name = "get_float_status";
  bool debug = false;
  bool operator==(const GetStatus&) const = default;
};

struct ClearStatus {
  static constexpr const char* name = "clear_float_status";
  bool debug = false;
  bool operator==(const ClearStatus&) const = default;
};

using Operation =
    std::variant<Constant, Literal, Iota, Reshape, Expand, Transpose, Slice, Concat, Gather, Map, Reduce,
                 Accumulate, Softmax, Normalize, MatMul, Conv, Attention, Pool, Require, Read, If, Loop,
                 Resume, Prefetch, Custom, Ask, Barrier, StatusArea, Settle, GetStatus, ClearStatus, Scatter,
                 Locate, Top, Search, Random, QuantizedProduct, Blend>;

/// For an operation with a tape: which of its node's inputs is the first that the tape reads.
inline std::size_t first_tape_input(const Operation& operation) {
  if (std::holds_alternative<Map>(operation)) return 0;
  if (const auto* attention = std::get_if<Attention>(&operation); attention != nullptr && attention->longest)
    return 4;
  return std::holds_alternative<QuantizedProduct>(operation) ? 5 : 3;
}

}  // namespace supple::ir
