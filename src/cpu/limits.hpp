#pragma once

#include <supple/devices.hpp>

namespace supple::cpu {

Limits measure_limits(int threads);

}  // namespace supple::cpu
