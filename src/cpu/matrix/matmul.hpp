#pragma once

#include <mutex>

#include "cpu/matrix/crossed.hpp"
#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/other_types.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/sparse.hpp"
#include "cpu/matrix/wide_input.hpp"

namespace supple::cpu {

class MatMul {
 public:
  using Parameters = math::MatMul;

  struct Args {
    const Parameters* product;
    const MatMul* kernel;
    Schedule schedule;
    BoundEpilogue epilogue;
    // A right side that is not constant is packed whole if several blocks of rows share it. Otherwise each
    // task reads its own panels in place, or packs one at a time.
    const ScratchPanels* shared = nullptr;
    PerThread<float> panel;
    WideInput a;
    /// For each thread, where it is likely to start on the next product.
    Rows<const std::byte> next_weights;
    Fetch fetch = Fetch::never;
    const Crossed::Plan* crossed = nullptr;
    Strip* whole = nullptr;  ///< Set if one strip is all the work, which then needs only its addresses.
    const Sparse::Plan* sparse = nullptr;
  };

  MatMul(const Parameters& product, Device& device);

  Args bind(const Parameters& product, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  Strip* plan_whole(const Args& args, runtime::Binder& binder) const;
  static void compute_whole(const Args& args, Stream& stream);
  static void compute(const Args& args, const BoundEpilogue& epilogue, Stream& stream);

  const Device& device_;
  const Tiles& tiles_;
  MultiplyPlain multiply_other_type_;
  int threads_;
  bool rearranges_ = false;
  // As one row. They are packed after this kernel is prepared, so the first plan looks them up.
  mutable std::once_flag next_found_;
  mutable Rows<const std::byte> next_weights_;
  PackedWeights weights_;
  Crossed crossed_;
  Sparse sparse_;
  PreparedEpilogue epilogue_;
};

}  // namespace supple::cpu
