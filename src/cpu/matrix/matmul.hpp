#pragma once

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"

namespace supple::cpu {

class MatMul {
 public:
  using Parameters = math::MatMul;

  struct Args {
    const Parameters* product;
    const Tiles* tiles;

    std::span<const Panel> panels;  ///< Empty unless the right side is constant.
    Schedule schedule;
    BoundEpilogue epilogue;
    PerThread<float> panel;  ///< Otherwise each task packs one panel at a time here.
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
