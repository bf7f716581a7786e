#pragma once

// What each kernel is asked to do, for all devices. Lowering fills these in, and a device registers a
// kernel for each.
//
// A kernel is never bound with an empty output, though what it sums over may be empty. Outputs are dense and
// row-major unless they have strides, and overlap no input. Addresses are aligned to their element only.
//
// A kernel that computes in float32 also reads and writes float16 and bfloat16, as each address's type says.
// Only biases and a norm's scale must be float32. A product or a convolution narrows in its epilogue's last
// step.

#include "math/arguments.hpp"
#include "math/reducers.hpp"
#include "math/tape.hpp"

namespace supple {
class Weight;
}

namespace supple::math {

/// Evaluates a tape at each position of `sizes`, which has at least one axis.
struct Map {
  static constexpr const char* name = "map";
  Tape tape;
  Array<int64_t> sizes;
  Array<Operand> inputs;
  Address output;
};

/// Moves elements of `width` bytes between two layouts. `sizes` has at least one axis, and the axes come in
/// the order of the target's memory.
struct Copy {
  static constexpr const char* name = "copy";
  int width = 0;
  Array<int64_t> sizes;
  Operand source;
  Operand target;
};

/// Stores a few integers that the host worked out from shapes.
struct Write {
  static constexpr const char* name = "write";
  Array<int64_t> values;
  Address output;
};

/// Stores 0, 1, 2 and so on, as int64.
struct Iota {
  static constexpr const char* name = "iota";
  int64_t count = 0;
  Address output;
};

/// Starts loading some bytes into a cache. Changes no value.
struct Prefetch {
  static constexpr const char* name = "prefetch";
  Address source;
  Weight* weight = nullptr;  ///< In place of `source`, for a constant: its kernels may read a packed form.
  int64_t weight_offset = 0;
  int64_t bytes = 0;
  int64_t available = 0;  ///< The bytes from there to the end of the buffer, which are fewer for a broadcast.
};

/// At each position of `sizes` (at least one axis), takes the element of `data` that lies there, moved along
/// each indexed axis. A negative index counts from the end; one outside `[-extent, extent)` is a `RunError`.
struct Gather {
  static constexpr const char* name = "gather";
  struct Index {
    Operand values;
    DataType type{};     ///< int32 or int64.
    int64_t extent = 0;  ///< Of the data's axis.
    int64_t stride = 0;  ///< Of the data's axis.
  };
  int width = 0;
  Array<int64_t> sizes;
  Operand data;
  Array<Index> indices;
  Address output;
};

/// A dense tensor seen as `[outer, extent, inner]`, to be worked along its middle axis.
struct Lines {
  int64_t outer = 0;
  int64_t extent = 0;
  int64_t inner = 0;
};

/// Combines each line into one element: of `type`, or an int64 position for the `arg` reducers.
/// `type` is float32, float64, int32, int64 or uint64.
struct Reduce {
  static constexpr const char* name = "reduce";
  Reducer reducer{};
  DataType type{};
  Lines lines;
  Address input;
  Address output;
};

/// Makes `count` elements of each line, each a weighted sum of `taps` of the line's own. A tap whose index is
/// not in `[0, extent)` is left out. The type is float32 or float64.
struct Blend {
  static constexpr const char* name = "blend";
  Lines lines;
  int64_t count = 0;
  int64_t taps = 0;
  int64_t groups = 0;  ///< Equal parts of `outer`, each with its own taps.
  Address input;
  Address indices;  ///< int64 `[groups, taps, count]`.
  Address weights;  ///< Likewise.
  Address output;
};

/// Running sums or products along each line, in the types of `Reduce`.
struct Accumulate {
  static constexpr const char* name = "accumulate";
  Reducer reducer{};
  DataType type{};
  bool exclusive = false;
  bool reverse = false;
  Lines lines;
  Address input;
  Address output;
};

/// Softmax, or its logarithm, of each row, in float32. A row with a NaN or with nothing but -inf gives NaN.
struct Softmax {
  static constexpr const char* name = "softmax";
  bool logarithm = false;
  int64_t rows = 0;
  int64_t columns = 0;
  Address input;
  Address output;
};

/// For each row, in float32: subtracts the mean if `center`, divides by `sqrt(mean of squares + epsilon)`,
/// then applies `scale` and `bias`, which are optional and have one element for each column.
struct Normalize {
  static constexpr const char* name = "normalize";
  bool center = false;
  float epsilon = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  Address input;
  Address scale;
  Address bias;
  Address output;
};

/// A strided view of a constant of floats that a kernel may pack in `prepare`. Nothing in it is `unknown`.
struct ConstantView {
  Weight* weight = nullptr;
  int64_t offset = 0;  ///< In elements.
  Array<int64_t> sizes;
  Array<int64_t> strides;
  DataType type = DataType::float32;
};

/// `output[batch..., rows, columns] = epilogue(a[batch..., rows, depth] * b[batch..., depth, columns] +
/// bias)`. `type` is one of those of `Reduce`; only float32 comes with weights, a bias or an epilogue.
struct MatMul {
  static constexpr const char* name = "matmul";
  DataType type{};
  Array<int64_t> batch;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Operand a;  ///< Its last stride is 1.
  Operand b;  ///< Any strides. Absent if there are `weights`.
  /// A constant `b`, the same for the whole batch, as `[depth, some columns]` matrices that lie side by side.
  Array<ConstantView> weights;
  Weight* next_weight = nullptr;  ///< That of the next such product, which is worth prefetching.
  Address bias;                   ///< Optional; one element for each column.
  Epilogue epilogue;              ///< Its operands have the output's axes.
  Address output;
  bool expects_zeros = false;  ///< Whether `a` is likely to have many.
};

/// How a window slides along one spatial axis. Output position `o` reads the input at
/// `o * stride + tap * dilation - pad_before` for each `tap` below `size`.
struct Window {
  int64_t input = 0;
  int64_t output = 0;
  int64_t size = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
};

/// A float32 convolution over one or more spatial axes, with zeros as padding. The input and the output are
/// dense and channels-last: `[batch, spatial..., channels]`.
struct Conv {
  static constexpr const char* name = "conv";
  int64_t batch = 0;
  int64_t groups = 0;
  int64_t input_channels = 0;   ///< Over all groups.
  int64_t output_channels = 0;  ///< Over all groups.
  Array<Window> windows;
  Address input;
  /// `[output_channels, input_channels / groups, taps...]`: `weights` if it is constant, otherwise `filter`.
  ConstantView weights;
  Operand filter;
  Address bias;       ///< Optional; one element for each output channel.
  Epilogue epilogue;  ///< Its operands have two axes: all positions of the whole batch, and channels.
  Address output;
  bool expects_zeros = false;  ///< Whether the input is likely to have many.
};

enum class Pooling : std::uint8_t {
  max,                   ///< NaN wins, and a window wholly in the padding gives -inf.
  average,               ///< Divides by the number of taps inside the input.
  average_with_padding,  ///< Divides by the number of taps inside the input and its stated padding.
};

/// Float32 pooling, laid out as `Conv` is.
struct Pool {
  static constexpr const char* name = "pool";
  Pooling pooling{};
  int64_t batch = 0;
  int64_t channels = 0;
  Array<Window> windows;
  Address input;
  Address output;
};

/// `softmax(scores(scale * query * transpose(key))) * value` in float32, with no matrix of scores in memory.
/// Each operand has the axes `[batch, head, position, feature]`, and a last stride of 1.
struct Attention {
  static constexpr const char* name = "attention";
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t key_heads =
      0;  ///< Divides `heads`: head `h` uses the keys and values of `h / (heads / key_heads)`.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  float scale = 1;
  bool zero_nan = false;  ///< Whether a softmax that gives NaN, as a fully masked row does, counts as zeros.
  Operand query;
  Operand key;
  Operand value;
  Epilogue scores;  ///< Masks and biases. Its operands have the axes `[batch, head, query, key]`.
  Operand output;
};

/// Optional. Attention within each of `batch` sequences that lie side by side, so only the tape's operands
/// use their strides for that axis. `queries` and `keys` are only the most that one can have, and the tape's
/// positions count from its start.
struct RaggedAttention : Attention {
  static constexpr const char* name = "ragged_attention";
  Address starts;  ///< `batch + 1` positions, as int64.
};

/// How a `Settle` learns what a kernel computed.
enum class Evidence : std::uint8_t {
  doubts,           ///< From what the kernel's `Formula::Watch` found.
  scan,             ///< By reading what it stored.
  scan_if_doubted,  ///< Likewise, but only if that found something.
};

/// Follows a kernel that computes floats, and moves its findings into the status. The kernel's operands are
/// looked at only if one of its results is not finite.
struct Settle {
  static constexpr const char* name = "settle";
  struct View {
    Operand elements;
    DataType type = DataType::float32;
    Array<int64_t> sizes;  ///< None if the value fills a slot, and only that knows its type and shape.
  };
  struct Result {
    Evidence source{};
    std::uint8_t watch = 0;  ///< As an instruction's.
    Origin origin = nullptr;
    View view;  ///< Unless it is `doubts`.
  };
  struct Constant {
    Weight* weight = nullptr;
    DataType type = DataType::float32;
  };
  Address status;
  Array<Result> results;
  Array<View> operands;
  Array<Constant> constants;  ///< More operands.
};

/// Stores a status's bits, and then zeros, as int32.
struct GetStatus {
  static constexpr const char* name = "get_float_status";
  static constexpr int words = 8;
  Address status;
  bool debug = false;
  Address output;
};

struct ClearStatus {
  static constexpr const char* name = "clear_float_status";
  Address status;
  bool debug = false;
};

}  // namespace supple::math
