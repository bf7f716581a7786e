#include <fmt/core.h>

#include <algorithm>

#include "ir/dim.hpp"

namespace supple::ir {
namespace {

using math::IntegerOp;

// Arithmetic that overflows stops the run, so a range may be cut off at the ends of int64.
int64_t saturated(IntegerOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (math::compute(op, a, b, 0, result)) return result;
  const bool negative = op == IntegerOp::add ? a < 0 : (a < 0) != (b < 0);
  return negative ? INT64_MIN : INT64_MAX;
}

Range combine(IntegerOp op, Range a, Range b) {
  const auto [low, high] = std::minmax({saturated(op, a.low, b.low), saturated(op, a.low, b.high),
                                        saturated(op, a.high, b.low), saturated(op, a.high, b.high)});
  return {low, high};
}

std::optional<int64_t> combine(IntegerOp op, std::optional<int64_t> a, std::optional<int64_t> b,
                               std::optional<int64_t> c = 0) {
  int64_t result = 0;
  return a && b && c && math::compute(op, *a, *b, *c, result) ? std::optional(result) : std::nullopt;
}

std::optional<int64_t> example_of(Dim dim) {
  return dim.is_constant() ? dim.constant() : dim.polynomial()->example;
}

void summarize(Polynomial& polynomial) {
  polynomial.range = {0, 0};
  polynomial.example = 0;
  for (const Term& term : polynomial.terms) {
    Range range{term.coefficient, term.coefficient};
    std::optional<int64_t> example = term.coefficient;
    for (const Atom* factor : term.factors) {
      range = combine(IntegerOp::multiply, range, factor->range);
      example = combine(IntegerOp::multiply, example, factor->example);
      polynomial.newest_symbol = std::max(polynomial.newest_symbol, factor->newest_symbol);
      polynomial.known_at_entry = polynomial.known_at_entry && factor->known_at_entry;
    }
    polynomial.range = combine(IntegerOp::add, polynomial.range, range);
    polynomial.example = combine(IntegerOp::add, polynomial.example, example);
  }
}

std::string describe(Dim dim, int depth);

std::string describe(const Atom& atom, int depth) {
  if (atom.symbol >= 0) return atom.name;
  if (depth == 0) return fmt::format("e{}", atom.id);  // Shared parts would otherwise multiply.
  static constexpr const char* formats[] = {"({} + {})",   "({})*({})",  "({})/({})",  "min({}, {})",
                                            "max({}, {})", "({} == {})", "({} <= {})", "({} ? {} : {})"};
  return fmt::format(fmt::runtime(formats[static_cast<int>(atom.op)]), describe(atom.operands[0], depth - 1),
                     describe(atom.operands[1], depth - 1), describe(atom.operands[2], depth - 1));
}

std::string describe(Dim dim, int depth) {
  if (const auto value = dim.constant()) return std::to_string(*value);
  std::string text;
  for (const Term& term : dim.polynomial()->terms) {
    std::string part = std::to_string(term.coefficient);
    if (!term.factors.empty()) part = part == "1" ? "" : part == "-1" ? "-" : part + "*";
    for (std::size_t i = term.factors.size(); i-- > 0;) {
      part += describe(*term.factors[i], depth) + (i > 0 ? "*" : "");
    }
    text += text.empty() ? part : term.coefficient < 0 ? " - " + part.substr(1) : " + " + part;
  }
  return text;
}

}  // namespace

Dim Symbols::add_entry(std::string name, Range range, std::optional<int64_t> example) {
  return add({.name = std::move(name), .range = range, .example = example});
}

Dim Symbols::add_late(Range range) { return add({.range = range, .known_at_entry = false}); }

Dim Symbols::add(Atom symbol) {
  symbol.id = static_cast<int>(symbols_.size() + operations_.size());
  symbol.symbol = symbol.newest_symbol = count();
  if (symbol.name.empty()) symbol.name = fmt::format("s{}", symbol.symbol);
  return intern({{1, {&symbols_.emplace(symbol.symbol, symbol).first->second}}});
}

Dim Symbols::intern(std::vector<Term> terms) {
  if (terms.empty()) return 0;
  if (terms[0].factors.empty()) return terms[0].coefficient;
  std::vector<int64_t> key;
  key.reserve(4 * terms.size());
  for (const Term& term : terms) {
    key.push_back(term.coefficient);
    for (const Atom* factor : term.factors) key.push_back(factor->id);
    key.push_back(-1);
  }
  const auto [entry, added] = polynomials_.try_emplace(std::move(key));
  if (added) {
    entry->second = {.symbols = this, .id = static_cast<int>(polynomials_.size()), .terms = std::move(terms)};
    summarize(entry->second);
  }
  return Dim(entry->second);
}

Dim Symbols::intern(IntegerOp op, std::array<Dim, 3> operands, Range range) {
  std::vector<int64_t> key{static_cast<int64_t>(op)};
  for (const Dim operand : operands) key.insert(key.end(), {operand.key().first, operand.key().second});
  const auto [entry, added] = operations_.try_emplace(std::move(key));
  Atom& atom = entry->second;
  if (added) {
    atom = {.id = static_cast<int>(symbols_.size() + operations_.size()) - 1, .op = op, .operands = operands};
    atom.range = op == IntegerOp::multiply ? combine(op, operands[0].range(), operands[1].range()) : range;
    atom.example = combine(op, example_of(operands[0]), example_of(operands[1]), example_of(operands[2]));
    for (const Dim operand : operands) {
      atom.newest_symbol = std::max(atom.newest_symbol, operand.newest_symbol());
      atom.known_at_entry = atom.known_at_entry && operand.known_at_entry();
    }
  }
  return intern({{1, {&atom}}});
}

std::string to_string(Dim dim) { return describe(dim, 3); }

std::string to_string(std::span<const Dim> sizes) {
  std::string text;
  for (const Dim size : sizes) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

}  // namespace supple::ir
