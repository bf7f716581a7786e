#include "lower/sizes.hpp"

#include <algorithm>

namespace supple::lower {

using math::IntegerOp;
using runtime::Register;

Register SizeCompiler::compile(ir::Dim dim) {
  if (const auto found = dims_.find(dim.key()); found != dims_.end()) return found->second;
  if (const auto value = dim.constant()) return dims_[dim.key()] = add_register(*value, true);
  std::optional<Register> sum;
  for (const ir::Term& term : dim.polynomial()->terms) {
    std::optional<Register> part;
    const auto multiply = [&](Register factor) {
      part = part ? emit(IntegerOp::multiply, *part, factor) : factor;
    };
    for (const ir::Atom* factor : term.factors) multiply(compile(*factor));
    if (!part || term.coefficient != 1) multiply(compile(ir::Dim(term.coefficient)));
    sum = sum ? emit(IntegerOp::add, *sum, *part) : part;
  }
  return dims_[dim.key()] = sum.value();
}

std::vector<Register> SizeCompiler::compile(const ir::Shape& sizes) {
  std::vector<Register> registers;
  for (const ir::Dim size : sizes) registers.push_back(compile(size));
  return registers;
}

/// Each layer of a long chain may nest a size deeper, so the operands are found without recursion.
Register SizeCompiler::compile(const ir::Atom& root) {
  for (std::vector<const ir::Atom*> pending{&root}; !atoms_.contains(root.id);) {
    const ir::Atom& atom = *pending.back();
    const std::size_t waiting = pending.size();
    for (const ir::Dim operand : atom.operands) {
      if (operand.is_constant()) continue;
      for (const ir::Term& term : operand.polynomial()->terms) {
        std::ranges::copy_if(term.factors, std::back_inserter(pending),
                             [&](const ir::Atom* factor) { return !atoms_.contains(factor->id); });
      }
    }
    if (pending.size() > waiting) continue;
    pending.pop_back();
    if (!atoms_.contains(atom.id))
      atoms_.emplace(atom.id, atom.symbol >= 0 ? load(atom.symbol) : compute(atom));
  }
  return atoms_[root.id];
}

Register SizeCompiler::compute(const ir::Atom& operation) {
  const auto& [a, b, c] = operation.operands;
  return emit(operation.op, compile(a), compile(b), compile(c));
}

Register SizeCompiler::load(int symbol) {
  used_.at(symbol) = true;
  return program_.loads.emplace_back(add_register(0, false), symbol).target;
}

Register SizeCompiler::emit(IntegerOp op, Register a, Register b, Register c) {
  const auto& values = program_.initial;
  if (std::int64_t folded = 0; op != IntegerOp::select && is_constant_[a] && is_constant_[b] &&
                               math::compute(op, values[a], values[b], 0, folded)) {
    return compile(ir::Dim(folded));
  }
  const auto [entry, is_new] = instructions_.try_emplace({static_cast<int>(op), a, b, c});
  if (is_new) {
    entry->second = add_register(0, false);
    program_.code.push_back({op, entry->second, a, b, c});
  }
  return entry->second;
}

Register SizeCompiler::add_register(std::int64_t value, bool is_constant) {
  program_.initial.push_back(value);
  is_constant_.push_back(is_constant);
  return static_cast<Register>(program_.initial.size()) - 1;
}

}  // namespace supple::lower
