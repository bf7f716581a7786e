/* What the emulated driver exports besides NVIDIA's API. README.md says how to use it. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* One of "kernel_launches" (outside graphs), "kernels_run" (in graphs too), "graph_launches",
 * "instantiations", "copies", "synchronizations", "allocations", "module_loads", "instructions", "faults",
 * "live_bytes" and "pinned_bytes". Any other name gives -1. */
int64_t supple_emulator_count(const char* name);

/* Sets how many bytes the GPU has, and returns how many it had. */
uint64_t supple_emulator_set_memory(uint64_t bytes);

/* After a kernel's fault every call fails, as on a GPU. This makes them work again, for the next test. */
void supple_emulator_recover(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
