#pragma once

#include <array>

#include <supple/data_type.hpp>

#include "cpu/amx/shapes.hpp"

namespace supple::testing {

/// One thread's AMX registers. Throws `std::logic_error` where the processor would fault, and touches just
/// the memory that it would.
class AmxModel {
 public:
  static AmxModel& of_thread();

  const cpu::amx::Shapes& shapes() const { return shapes_; }
  void load_shapes(const cpu::amx::Shapes& shapes);
  void clear(int target);
  void load(int target, const void* rows, std::int64_t stride);
  void store(int source, void* rows, std::int64_t stride);
  void add_products(DataType type, int sums, int left, int right);

  struct Counts {
    int shape_loads = 0;
    int products = 0;
  } counts;

 private:
  using Matrix = std::array<std::array<std::uint32_t, 16>, 16>;

  Matrix& in_use(int index);

  cpu::amx::Shapes shapes_;
  std::array<Matrix, 8> registers_{};
};

}  // namespace supple::testing
