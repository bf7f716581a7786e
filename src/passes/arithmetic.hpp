#pragma once

// Reads float arithmetic by its meaning. Multiplying it out makes the order and grouping of operands, the
// place of constant factors, and axes of size 1 all irrelevant, so a pattern is written as plain arithmetic:
//
//   means(result, x * (1 + gate) / 2, x)

#include <cstdint>
#include <vector>

#include "ir/graph.hpp"

namespace supple::passes {

/// A value as it lies in the result that is being matched.
struct Placed {
  ir::Value value;         ///< Never a Reshape that only adds or drops axes of size 1.
  std::uint32_t axes = 0;  ///< A bit for each axis of the result along which it runs.

  /// A value of the result's own sizes, or the result itself.
  static Placed across(const ir::Value& result, ir::Value value);

  /// An input of the Map that makes this.
  Placed operand(int index) const;
  /// This and what it is made from by arithmetic alone, nearest first, up to a small number.
  std::vector<Placed> parts() const;
  /// A view that broadcasts to the result.
  ir::Value broadcasting_to(const ir::Value& result) const;

  explicit operator bool() const { return static_cast<bool>(value); }
  bool operator==(const Placed&) const = default;
};

/// Whether `value` is a float sum, difference, product, quotient, negation or reciprocal.
bool is_arithmetic(ir::Value value);

/// A sum of products. Nothing ever cancels in it, since `x - x` is not 0 and `x / x` not 1 for every float.
class Sum {
 public:
  Sum(double number);  // NOLINT(google-explicit-constructor)
  Sum(Placed placed);  // NOLINT(google-explicit-constructor)

  /// Multiplies `placed` out, without looking inside `whole`.
  static Sum of(Placed placed, Placed whole = {});

  friend Sum operator+(Sum a, const Sum& b);
  friend Sum operator*(const Sum& a, const Sum& b);
  /// `b` must be a single product.
  friend Sum operator/(const Sum& a, Sum b);

  /// Removes a term that has no factors, and gives it; 0 if there is none.
  double take_constant();
  /// The values in it, each once.
  std::vector<Placed> variables() const;
  /// Whether the two are equal but for the rounding of constants to `type`.
  bool matches(const Sum& other, DataType type) const;

 private:
  struct Factor {
    Placed placed;
    bool divides = false;
    bool operator==(const Factor&) const = default;
  };
  struct Product {
    double coefficient = 1;
    std::vector<Factor> factors;
  };

  static Sum multiply_out(Placed placed, Placed whole, int& budget);

  std::vector<Product> terms_;
};

Sum operator+(Sum a, const Sum& b);
Sum operator*(const Sum& a, const Sum& b);
Sum operator/(const Sum& a, Sum b);
inline Sum operator-(const Sum& a) { return a * Sum(-1); }
inline Sum operator-(const Sum& a, const Sum& b) { return a + -b; }

/// Whether `placed` is some spelling of `pattern`, in which `whole` stands as it is.
inline bool means(Placed placed, const Sum& pattern, Placed whole = {}) {
  return Sum::of(placed, whole).matches(pattern, placed.value.type());
}

}  // namespace supple::passes
