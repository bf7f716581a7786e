// Prints the peak rates and the memory bandwidth of a number of threads, as JSON.

#include <cstdio>
#include <cstdlib>

#include <supple/devices.hpp>

int main(int count, char** arguments) {
  const int threads = count == 2 ? static_cast<int>(std::strtol(arguments[1], nullptr, 10)) : 0;
  if (threads < 1) {
    std::fputs("usage: supple_limits THREADS\n", stderr);
    return 2;
  }
  const supple::Limits limits = supple::measure_cpu_limits(threads);
  std::printf(
      "{\"operations_per_second\": %.4g, \"bytes_per_second\": %.4g, \"cache_bytes\": %.0f, "
      "\"bfloat16_operations_per_second\": %.4g, \"int8_operations_per_second\": %.4g}\n",
      limits.operations_per_second, limits.bytes_per_second, static_cast<double>(limits.cache_bytes),
      limits.bfloat16_operations_per_second, limits.int8_operations_per_second);
}
