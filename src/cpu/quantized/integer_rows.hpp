#pragma once

// The left side of a product of bytes.

#include <optional>

#include "cpu/matrix/schedule.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/windows.hpp"
#include "cpu/quantized/integer_tile.hpp"
#include "cpu/quantized/step_loops.hpp"
#include "math/quantized.hpp"

namespace supple::cpu {

struct Steps {
  const std::uint8_t* data = nullptr;
  int zero_point = 0;
  float scale = 1;
};

/// The whole input as steps. Floats are quantized into scratch memory.
class StepSource {
 public:
  StepSource(const math::IntegerProduct& product, int threads, runtime::Binder& binder);

  Steps of(const math::IntegerProduct& product, const StepLoops& loops, Stream& stream) const;

 private:
  int64_t count_ = 0;
  math::Address steps_;
  PerThread<Extremes> extremes_;
};

/// Gives a task its rows as the tile reads them. A window is copied whole into the thread's scratch, where it
/// stays for the next task: bytes are few, and the tile then needs no table and no case for padding.
class IntegerRows {
 public:
  struct Block {
    Rows<const std::uint8_t> rows;
    const std::int32_t* totals = nullptr;  ///< Of each row's steps less their zero point, if asked for.
  };

  /// The schedule's items are the groups, whose rows have `depth` steps.
  IntegerRows(const math::IntegerProduct& product, int64_t depth, bool adds_up, const IntegerTiles& tiles,
              const Schedule& schedule, runtime::Binder& binder);

  /// Each launch starts with this.
  void forget(const Stream& stream) const { held_.forget(stream, threads_); }

  Block of(const Steps& input, const Schedule::Task& task, const StepLoops& loops,
           const Stream& stream) const;

  std::string describe() const { return windows_ != nullptr ? windows_->describe() + " " : ""; }

 private:
  const math::IntegerProduct* product_;
  const IntegerTiles* tiles_;
  const Windows* windows_ = nullptr;
  int64_t depth_;
  int threads_;
  bool copies_;
  bool adds_up_;
  PerThread<std::uint8_t> copy_;
  PerThread<std::uint8_t> spread_;
  PerThread<std::int32_t> totals_;
  LastBlock held_;
};

}  // namespace supple::cpu
