#pragma once

#include "cpu/matrix/channelwise.hpp"

namespace supple::cpu {

class Pool {
 public:
  using Parameters = math::Pool;

  struct Args {
    const Parameters* pool;
    const Pool* kernel;
    Spans spans;
    Conversion narrow;
    PerThread<float> results;  ///< A block of one panel, if it is to be narrowed.
  };

  Pool(const Parameters& pool, Device& device);

  Args bind(const Parameters& pool, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  const Tiles& tiles_;
  const Channelwise& channelwise_;
  int threads_;
};

}  // namespace supple::cpu
