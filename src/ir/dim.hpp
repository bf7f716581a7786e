#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "math/integer.hpp"

namespace supple::ir {

using std::int64_t;

class Symbols;
struct Atom;
struct Polynomial;

struct Range {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

/// An integer that may depend on the run: a size, an element of a shape tensor, or a condition (0 or 1).
///
/// It is a constant or an interned polynomial, so `a == b` is cheap, and true only if the two are equal on
/// every run. `equal(a, b)` is the condition that they are equal on this one. Arithmetic that overflows
/// throws `ModelError`.
class Dim {
 public:
  constexpr Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Dim(const Polynomial& polynomial) : polynomial_(&polynomial) {}

  bool is_constant() const { return polynomial_ == nullptr; }
  std::optional<int64_t> constant() const { return is_constant() ? std::optional(value_) : std::nullopt; }
  const Polynomial* polynomial() const { return polynomial_; }

  /// The symbol's number, if this is one symbol and nothing else.
  std::optional<int> symbol() const;
  /// The highest number among its symbols; -1 for a constant.
  int newest_symbol() const;
  /// Whether all its symbols have values before the first kernel runs.
  bool known_at_entry() const;
  Range range() const;

  bool operator==(const Dim&) const = default;

  /// Orders and hashes by identity, for maps.
  std::pair<int, int64_t> key() const;

 private:
  const Polynomial* polynomial_ = nullptr;
  int64_t value_ = 0;
};

using Shape = std::vector<Dim>;

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
/// Rounds down. The caller makes sure that `b` is not zero.
Dim operator/(Dim a, Dim b);
/// Has the sign of `b`.
Dim operator%(Dim a, Dim b);
Dim ceil_divide(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// `a / b`, if the polynomials divide with no remainder.
std::optional<Dim> divide_exactly(Dim a, Dim b);

Dim equal(Dim a, Dim b);
Dim not_equal(Dim a, Dim b);
Dim less(Dim a, Dim b);
Dim less_equal(Dim a, Dim b);
Dim both(Dim a, Dim b);
Dim either(Dim a, Dim b);
Dim negate(Dim condition);
Dim select(Dim condition, Dim if_true, Dim if_false);

Dim product(std::span<const Dim> sizes);
/// The sizes as numbers, if all are constant.
std::optional<std::vector<int64_t>> constants(std::span<const Dim> sizes);

std::string to_string(Dim dim);
std::string to_string(std::span<const Dim> sizes);

/// What polynomials are made of: a symbol, or an operation that they cannot express.
struct Atom {
  int id = 0;
  int symbol = -1;  ///< Its number, or -1 for an operation.
  std::string name;
  math::IntegerOp op{};
  std::array<Dim, 3> operands;
  Range range;
  int newest_symbol = -1;
  bool known_at_entry = true;
  std::optional<int64_t> example;  ///< Its value in the call that this variant is lowered for.
};

struct Term {
  int64_t coefficient = 0;
  std::vector<const Atom*> factors;  ///< Newest first; none in the constant term.
};

struct Polynomial {
  Symbols* symbols = nullptr;
  int id = 0;
  std::vector<Term> terms;  ///< Highest degree first.
  Range range;
  int newest_symbol = -1;
  bool known_at_entry = true;
  std::optional<int64_t> example;
};

/// Owns the symbols of one variant, and every expression over them.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  /// A symbol that the inputs bind.
  Dim add_entry(std::string name, Range range, std::optional<int64_t> example);
  /// A symbol that is bound while the program runs.
  Dim add_late(Range range);

  int count() const { return static_cast<int>(symbols_.size()); }
  const std::string& name(int symbol) const { return symbols_.at(symbol).name; }

  Dim intern(std::vector<Term> terms);
  Dim intern(math::IntegerOp op, std::array<Dim, 3> operands, Range range);

 private:
  Dim add(Atom symbol);

  std::map<int, Atom> symbols_;
  std::map<std::vector<int64_t>, Atom> operations_;
  std::map<std::vector<int64_t>, Polynomial> polynomials_;
};

}  // namespace supple::ir
