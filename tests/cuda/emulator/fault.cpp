#include "fault.hpp"

#include <cstdarg>
#include <cstdio>

namespace emulator {

void fail(CUresult code, const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  throw Fault{code, text};
}

}  // namespace emulator
