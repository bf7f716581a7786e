#pragma once

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"

namespace supple::cpu {

class MatMul {
 public:
  using Parameters = math::MatMul;

  /// How the right side is read.
  enum class Method : std::uint8_t { packed, packed_in_launch, in_place, dot_products, other_type };

  struct Args {
    const Parameters* product;
    const Tiles* tiles;
    Method method;
    std::span<const Panel> panels;
    Schedule schedule;
    BoundEpilogue epilogue;
    PerThread<float> panel;
  };

  MatMul(const Parameters& product, Device& device);

  Args bind(const Parameters& product, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  const Tiles& tiles_;
  int threads_;
  PackedWeights weights_;
  PreparedEpilogue epilogue_;
};

}  // namespace supple::cpu
