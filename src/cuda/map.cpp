#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/elements.hpp"
#include "cuda/tape.hpp"
#include "cuda/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

class Map {
 public:
  using Parameters = math::Map;

  Map(const Parameters& map, Device& device) : tape_(map.tape, device) {
    int widest = size_of(tape_.result);
    for (int i = 0; i < tape_.inputs; ++i) widest = std::max(widest, size_of(map.tape.inputs[i]));
    count_ = pack_size(widest);
    function_ = device.function(
        {"cuda/kernels/map.cuh", fmt::format("map<Tape, {}, {}>", map.sizes.size, count_), tape_.definition});
  }

  void bind(const Parameters& map, Steps& steps) const {
    steps.launch(function_, steps.blocks_for_threads(count_pieces(map.sizes, count_)),
                 MapArguments{map.output, tape_.origins()});
    append_walk(steps, map.sizes, count_);
    for (int i = 0; i < tape_.inputs; ++i) append_operand(steps, map.inputs[i]);
  }

  static std::string describe(const Parameters& map, runtime::Stream& /*stream*/) {
    std::string formulas;
    for (const math::Instruction& instruction : map.tape.instructions)
      formulas += fmt::format("{}{}", formulas.empty() ? "" : ",", info_of(instruction.formula).name);
    return fmt::format("tape={} sizes={}", formulas, to_string({map.sizes.begin(), map.sizes.end()}));
  }

  SharedFunction body() const { return function_; }

 private:
  TapeCode tape_;
  int count_;
  SharedFunction function_;
};

}  // namespace

void add_map_kernel(runtime::KernelRegistry& registry, Device& device) { add_kernel<Map>(registry, device); }

}  // namespace supple::cuda
