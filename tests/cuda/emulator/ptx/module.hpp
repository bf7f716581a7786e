#pragma once

#include <map>
#include <string>

#include "machine/kernel.hpp"
#include "machine/memory.hpp"
#include "ptx/syntax.hpp"

namespace emulator {

/// A kernel or device function, not yet decoded.
struct Routine {
  std::string_view name;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  uint32_t max_threads = 1024;
  Cursor body;
};

/// What a module declares outside its routines.
struct Outline {
  std::string_view source;
  std::map<std::string_view, Routine> functions;
  std::map<std::string_view, uint64_t> globals;  ///< With constants, by address.
  std::map<std::string_view, Declaration> shared;
};

class Module {
 public:
  /// Decodes PTX. Of a cubin it reads only the kernels' names.
  Module(const void* image, Memory& memory, int architecture);
  Module(const Module&) = delete;
  ~Module();

  std::map<std::string, Kernel, std::less<>> kernels;

 private:
  void read_cubin(const char* image);
  void read_ptx(int architecture);
  void define_global(Cursor& cursor, Outline& outline);

  Memory& memory_;
  std::string source_;
  std::vector<uint64_t> globals_;
};

}  // namespace emulator
