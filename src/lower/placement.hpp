#pragma once

#include "runtime/program.hpp"

namespace supple::lower {

/// For a device that queues its work: finds the branches and loops that need no help from the host, and hands
/// each the read that only it depends on, so that the value can stay where it is.
void keep_control_on_device(runtime::Program& program);

}  // namespace supple::lower
