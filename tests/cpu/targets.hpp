#pragma once

#include <gtest/gtest.h>

#include "cpu/simd.hpp"

namespace supple::testing {

/// Calls `check` with each SIMD target of this processor forced in turn. It must prepare its kernels anew.
template <class Check>
void for_each_target(const Check& check) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace supple::testing
