#pragma once

#include <span>
#include <unordered_map>

#include "ptx/module.hpp"
#include "ptx/registers.hpp"

namespace emulator {

struct Address {
  Space space;
  Value base;
  int64_t offset;
  bool fixed;  ///< `base` is the constant 0.
  bool may_race = false;
};

/// Turns one kernel's PTX into instructions, with every call inlined.
class Decoder {
 public:
  explicit Decoder(const Outline& outline) : outline_(outline) {}

  Kernel decode(const Routine& entry);

  // What the families of instructions are written with.
  Value source(const Operand& operand, Type type = b32);
  Value target(const Operand& operand);
  Address address(const Operand& operand, Space space);
  Value temporary(Type type = b32) { return registers_.fresh(type.total_width() == 64); }
  Value constant(uint64_t bits) { return registers_.constant(bits); }
  /// The reference holds until the next instruction is emitted.
  Instruction& emit(Handler handler, std::span<const Value> values);
  Instruction& emit(Handler handler, std::initializer_list<Value> values = {}) {
    return emit(handler, std::span(values.begin(), values.size()));
  }

 private:
  struct Variable {
    Space space;
    uint64_t address;
  };
  struct Jump {
    std::string_view label;
    size_t place;
  };
  struct Scope {
    std::unordered_map<std::string_view, Value> registers;
    std::unordered_map<std::string_view, bool> families;  ///< Whether `%r<9>` is wide, by prefix.
    std::unordered_map<std::string_view, Variable> variables;
    std::unordered_map<std::string_view, size_t> labels;
    std::unordered_map<std::string_view, std::vector<Operand>> branch_tables;
    std::vector<Jump> jumps;  ///< To labels not yet found.
  };

  void decode_routine(const Routine& routine, Scope parameters);
  void decode_braces(Cursor& cursor);
  void close_scope();
  void declare(Cursor& cursor);
  Variable place_shared(const Declaration& declaration);
  void decode_statement(Cursor& cursor);
  bool decode_control(Statement& statement);
  void decode_call(Statement& statement);
  void jump(Handler handler, std::initializer_list<Value> values, std::string_view label);

  std::optional<Value> find_register(std::string_view name);
  std::optional<Value> read_special(std::string_view name);
  Variable variable(std::string_view name);

  const Outline& outline_;
  Kernel kernel_;
  Registers registers_;
  std::vector<Scope> scopes_;
  std::map<std::string_view, Variable> shared_;
  int depth_ = 0;  ///< Of calls.
  int line_ = 0;
  uint32_t statement_start_ = 0;
};

}  // namespace emulator
