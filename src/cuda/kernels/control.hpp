#pragma once

// The arguments of the kernels that a stream launches itself.

#include "cuda/kernels/run.hpp"

namespace supple::cuda {

/// One of `upload`'s list, whose `source` is aligned to a word.
struct Parcel {
  char* target;
  const char* source;
  int64_t bytes;
};
inline constexpr int parcel_word_bytes = 16;

/// A `Member` follows for each kernel, and then come their arguments.
struct BundleArguments {
  int64_t members;
  int64_t bytes;  ///< Of all that.
};

struct Member {
  std::int16_t body;
  std::int16_t row;     ///< Of the blocks that run it.
  std::int32_t offset;  ///< Of its arguments, from the bundle's.
  std::uint64_t token;
};

/// One integer or boolean; none if its address is absent.
struct Selection {
  math::Address address;
  int64_t width;
};

/// Sets the condition to the selection, or to `last` if that is out of range.
struct ChooseArguments {
  Selection selection;
  int64_t last;
};

/// As `runtime::Progress`.
struct LoopProgress {
  int64_t trip;
  int64_t end;
  int64_t continues;
};

/// Copies a trip's element to its place.
struct StackArguments {
  math::Address progress;
  math::Address element;
  math::Address stack;
  int64_t bytes;
};

/// Ends a trip, and sets the condition to whether another follows. The tail has a `Swap` for each state.
struct AdvanceArguments {
  math::Address progress;
  Selection continues;
  int64_t states;
};

struct Swap {
  std::int32_t current;
  std::int32_t next;
};

}  // namespace supple::cuda
