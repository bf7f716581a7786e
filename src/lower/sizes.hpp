#pragma once

#include <map>
#include <memory_resource>

#include "ir/dim.hpp"
#include "runtime/size_program.hpp"

namespace supple::lower {

/// Turns symbolic sizes into the instructions of a size program, each distinct part once.
class SizeCompiler {
 public:
  using Register = runtime::Register;

  /// Marks in `used` each symbol that the program loads.
  SizeCompiler(runtime::SizeProgram& program, std::vector<bool>& used) : program_(program), used_(used) {}

  Register compile(ir::Dim dim);
  std::vector<Register> compile(const ir::Shape& sizes);
  Register emit(math::IntegerOp op, Register a, Register b, Register c = 0);

 private:
  Register compile(const ir::Atom& root);
  Register compute(const ir::Atom& operation);
  Register load(int symbol);
  Register add_register(std::int64_t value, bool is_constant);

  runtime::SizeProgram& program_;
  std::vector<bool>& used_;
  std::vector<bool> is_constant_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::map<std::pair<int, std::int64_t>, Register> dims_{&arena_};
  std::pmr::map<int, Register> atoms_{&arena_};
  std::pmr::map<std::array<int, 4>, Register> instructions_{&arena_};
};

}  // namespace supple::lower
