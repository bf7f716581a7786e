#pragma once

// Stands in for the header of this name in src.

#include "cpu/amx/model.hpp"

namespace supple::cpu::amx {
inline namespace modelled {

using testing::AmxModel;

inline void load_shapes(const Shapes& shapes) { AmxModel::of_thread().load_shapes(shapes); }
inline void store_shapes(Shapes& shapes) { shapes = AmxModel::of_thread().shapes(); }

template <int target>
void clear() {
  AmxModel::of_thread().clear(target);
}

template <int target>
void load(const void* rows, std::int64_t stride) {
  AmxModel::of_thread().load(target, rows, stride);
}

template <int target>
void load_in_passing(const void* rows, std::int64_t stride) {
  load<target>(rows, stride);
}

template <int source>
void store(void* rows, std::int64_t stride) {
  AmxModel::of_thread().store(source, rows, stride);
}

template <DataType type, int sums, int left, int right>
void add_products() {
  AmxModel::of_thread().add_products(type, sums, left, right);
}

}  // namespace modelled
}  // namespace supple::cpu::amx
