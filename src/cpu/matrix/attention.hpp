#pragma once

#include "cpu/matrix/epilogue.hpp"
#include "cpu/matrix/panels.hpp"
#include "cpu/matrix/scratch.hpp"
#include "cpu/matrix/weighting.hpp"
#include "cpu/matrix/wide_input.hpp"

namespace supple::cpu {

/// Each task packs one head's keys and values, and then takes a few queries at a time through both products,
/// so that their scores never leave the cache.
class Attention {
 public:
  using Parameters = math::Attention;

  struct Args {
    const Parameters* attention;
    const Tiles* tiles;
    const Weighting* weighting;
    BoundEpilogue epilogue;
    Pieces queries;  ///< Of one head, a piece for each task.
    bool parallel = false;
    bool packs_keys = false;
    bool packs_values = false;
    PerThread<Panel> panels;
    PerThread<float> packed;
    PerThread<float> scores;
    WideInput query;
    Conversion narrow;
    PerThread<float> results;  ///< Of a few queries, if they are to be narrowed.
    math::Address starts;      ///< If it is ragged.
  };

  Attention(const Parameters& attention, Device& device);

  Args bind(const Parameters& attention, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  const Tiles& tiles_;
  const Weighting& weighting_;
  int threads_;
  PreparedEpilogue epilogue_;
};

struct RaggedAttention : Attention {
  using Parameters = math::RaggedAttention;
  using Attention::Attention;

  Args bind(const Parameters& attention, runtime::Binder& binder) const {
    Args args = Attention::bind(attention, binder);
    args.starts = attention.starts;
    return args;
  }
};

}  // namespace supple::cpu
