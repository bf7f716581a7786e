#pragma once

#include "cpu/matrix/channelwise.hpp"
#include "cpu/matrix/patches.hpp"
#include "cpu/matrix/winograd.hpp"

namespace supple::cpu {

class Conv {
 public:
  using Parameters = math::Conv;

  /// A filter that is not constant, which each launch packs anew.
  struct ChangingFilter {
    PanelLayout layout;
    math::Address panels;
    math::Address packed;
  };

  struct Args {
    const Parameters* conv;
    const Conv* kernel;
    Windows windows;
    BoundEpilogue epilogue;
    const ChangingFilter* filter = nullptr;
    bool is_channelwise = false;
    SpanSchedule spans;  ///< If channelwise, and otherwise the next two.
    Schedule schedule;
    Patches patches;
    const Winograd::Plan* winograd = nullptr;  ///< Tried before those two.
  };

  Conv(const Parameters& conv, Device& device);

  Args bind(const Parameters& conv, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  const Tiles& tiles_;
  const Channelwise& channelwise_;
  int threads_;
  std::unique_ptr<const Winograd> winograd_;
  PackedWeights weights_;
  PreparedEpilogue epilogue_;
};

}  // namespace supple::cpu
