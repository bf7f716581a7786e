#pragma once

#include "cuda/device.hpp"
#include "math/tape.hpp"

namespace supple::cuda {

/// As device code spells it.
std::string type_name(DataType type);
/// An unsigned integer of so many bytes.
std::string word_name(int width);

/// A tape as device code, for a source that includes cuda/kernels/tape.cuh:
///
///     struct Tape {
///       using Result = float;
///       static constexpr int inputs = 2;
///       template <int count>
///       static Pack<Result, count> evaluate(const Run&, const math::Origin* origins, const auto& source);
///       template <int count>
///       struct Others {  // All inputs but the first, so that an epilogue can ask for them early.
///         void fetch(const auto& source);
///         Pack<Result, count> evaluate(const Run&, const math::Origin* origins, const auto& first) const;
///       };
///     };
///
/// `source.template load<T, count, input>()` gives `count` elements of an input. Each must be a true one, or
/// a copy of one as `load` makes, since all may set the float status or fail. A tape with no instructions has
/// one float32 input, and gives it.
struct TapeCode {
  TapeCode(const math::Tape& tape, Device& device);

  std::string definition;
  int inputs = 1;  ///< Without the float status, which comes last and is found through the run.
  DataType result = DataType::float32;

  /// For `evaluate`. They are on the GPU, and null unless the tape blames its nodes.
  const math::Origin* origins() const { return reinterpret_cast<const math::Origin*>(origins_.get()); }

 private:
  ConstMemory origins_;
};

}  // namespace supple::cuda
