#pragma once

#include "cpu/device.hpp"

namespace supple::cpu {

/// Memory for packed weights. Those too small for a huge page of their own share one with the others that
/// this thread packs for the device: prefetching stops at the end of a page, and small pages each cost a
/// fault at load and a miss in the TLB.
Memory allocate_for_weights(Device& device, int64_t bytes);

}  // namespace supple::cpu
