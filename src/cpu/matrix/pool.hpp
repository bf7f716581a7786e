#pragma once

#include "cpu/matrix/channelwise.hpp"

namespace supple::cpu {

class Pool {
 public:
  using Parameters = math::Pool;

  struct Args {
    const Parameters* pool;
    const Channelwise* code;
    Windows windows;
    SpanSchedule schedule;
  };

  Pool(const Parameters& /*pool*/, Device& device)
      : code_(Channelwise::chosen()), threads_(device.pool().size()) {}

  Args bind(const Parameters& pool, runtime::Binder& binder) const;
  static void launch(const Args& args, Stream& stream);
  static std::string describe(const Args& args);

 private:
  const Channelwise& code_;
  int threads_;
};

}  // namespace supple::cpu
