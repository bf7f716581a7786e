#pragma once

#include <variant>

#include "cpu/matrix/channelwise.hpp"
#include "cpu/matrix/crossed.hpp"
#include "cpu/matrix/fourier.hpp"
#include "cpu/matrix/mirrored.hpp"
#include "cpu/matrix/patches.hpp"
#include "cpu/matrix/sparse.hpp"
#include "cpu/matrix/winograd.hpp"

namespace supple::cpu {

class Conv {
 public:
  using Parameters = math::Conv;

  struct Args {
    const Parameters* conv;
    const Conv* kernel;
    BoundEpilogue epilogue;
    std::variant<Patches, Spans, Mirrored::Plan> method;  ///< Spans if it works channelwise.
    const ScratchPanels* filter = nullptr;                ///< Unless it is constant.
    const Winograd::Plan* winograd = nullptr;             ///< Tried before the patches.
    const Crossed::Plan* crossed = nullptr;
    const Sparse::Plan* sparse = nullptr;
    const Fourier::Plan* fourier = nullptr;  ///< Tried first.
  };

  Conv(const Parameters& conv, Device& device);

  Args bind(const Parameters& conv, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  static void compute(const Args& args, const BoundEpilogue& epilogue, Stream& stream);

  const Tiles& tiles_;
  const Channelwise& channelwise_;
  int threads_;
  bool rearranges_ = false;
  std::unique_ptr<const Winograd> winograd_;
  std::unique_ptr<const Fourier> fourier_;
  std::unique_ptr<const Mirrored> mirrored_;
  PackedWeights weights_;
  Crossed crossed_;
  Sparse sparse_;
  PreparedEpilogue epilogue_;
};

}  // namespace supple::cpu
