#include "passes/arithmetic.hpp"

#include <algorithm>
#include <cmath>

#include "passes/queries.hpp"

namespace supple::passes {

using ir::Value;
using math::Formula;

namespace {

// No pattern comes near these, and they keep the work at each node constant.
constexpr std::size_t max_parts = 20;
constexpr std::size_t max_terms = 8;
constexpr int max_steps = 16;

Value without_unit_reshapes(Value value) {
  while (value.as<ir::Reshape>() != nullptr && same_but_for_units(value.shape(), value.input(0).shape())) {
    value = value.input(0);
  }
  return value;
}

}  // namespace

Placed Placed::across(const Value& result, Value value) {
  Placed placed{without_unit_reshapes(value)};
  for (int axis = 0; axis < result.rank(); ++axis) placed.axes |= result.size(axis) != 1 ? 1U << axis : 0;
  return placed;
}

Placed Placed::operand(int index) const {
  const Value input = value.input(index);
  Placed placed{without_unit_reshapes(input)};
  std::uint32_t rest = axes;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.size(axis) == 1) continue;
    const std::uint32_t lowest = rest & -rest;
    if (aligned_size(input, value.rank(), axis) != 1) placed.axes |= lowest;
    rest ^= lowest;
  }
  return placed;
}

std::vector<Placed> Placed::parts() const {
  std::vector<Placed> found;
  found.reserve(max_parts + 1);
  found.push_back(*this);
  for (std::size_t next = 0; next < found.size() && found.size() < max_parts; ++next) {
    const Placed whole = found[next];
    if (!is_arithmetic(whole.value)) continue;
    for (int i = 0; i < std::ssize(whole.value.producer()->inputs); ++i) {
      const Placed part = whole.operand(i);
      if (part.value.as<ir::Constant>() == nullptr && !std::ranges::contains(found, part)) {
        found.push_back(part);
      }
    }
  }
  return found;
}

Value Placed::broadcasting_to(const Value& result) const {
  ir::Shape shape = result.shape();
  for (int axis = 0; axis < result.rank(); ++axis) {
    if ((axes >> axis & 1) == 0) shape[axis] = 1;
  }
  return reshaped(value, std::move(shape));
}

bool is_arithmetic(Value value) {
  switch (formula_of(value).value_or(Formula::Constant)) {
    case Formula::Add:
    case Formula::Sub:
    case Formula::Mul:
    case Formula::Div:
    case Formula::Neg:
    case Formula::Reciprocal: return is_float(value.type());
    default: return false;
  }
}

Sum::Sum(double number) : terms_{{number, {}}} {}
Sum::Sum(Placed placed) : terms_{{1, {{placed}}}} {}

Sum Sum::of(Placed placed, Placed whole) {
  int budget = max_steps;
  return multiply_out(placed, whole, budget);
}

Sum Sum::multiply_out(Placed placed, Placed whole, int& budget) {
  if (placed == whole) return placed;
  if (const auto number = placed.axes == 0 ? ir::scalar_value(placed.value) : std::nullopt) return *number;
  if (!is_arithmetic(placed.value) || --budget < 0) return placed;
  const auto operand = [&](int index) { return multiply_out(placed.operand(index), whole, budget); };
  const auto divisor = [&](int index) {
    Sum sum = operand(index);
    return sum.terms_.size() == 1 ? sum : Sum(placed.operand(index));
  };
  const Formula formula = *formula_of(placed.value);
  if (formula == Formula::Reciprocal) return 1 / divisor(0);
  const Sum a = operand(0);
  Sum sum = formula == Formula::Neg   ? -a
            : formula == Formula::Add ? a + operand(1)
            : formula == Formula::Sub ? a - operand(1)
            : formula == Formula::Mul ? a * operand(1)
                                      : a / divisor(1);
  return sum.terms_.size() <= max_terms ? sum : Sum(placed);
}

Sum operator+(Sum a, const Sum& b) {
  a.terms_.insert(a.terms_.end(), b.terms_.begin(), b.terms_.end());
  return a;
}

Sum operator*(const Sum& a, const Sum& b) {
  Sum sum = 0;
  sum.terms_.clear();
  for (const Sum::Product& left : a.terms_) {
    for (const Sum::Product& right : b.terms_) {
      Sum::Product& product = sum.terms_.emplace_back(left);
      product.coefficient *= right.coefficient;
      product.factors.insert(product.factors.end(), right.factors.begin(), right.factors.end());
    }
  }
  return sum;
}

Sum operator/(const Sum& a, Sum b) {
  Sum::Product& product = b.terms_.front();
  product.coefficient = 1 / product.coefficient;
  for (Sum::Factor& factor : product.factors) factor.divides = !factor.divides;
  return a * b;
}

double Sum::take_constant() {
  const auto term =
      std::ranges::find_if(terms_, [](const Product& product) { return product.factors.empty(); });
  if (term == terms_.end()) return 0;
  const double constant = term->coefficient;
  terms_.erase(term);
  return constant;
}

std::vector<Placed> Sum::variables() const {
  std::vector<Placed> found;
  for (const Product& product : terms_) {
    for (const Factor& factor : product.factors) {
      if (!std::ranges::contains(found, factor.placed)) found.push_back(factor.placed);
    }
  }
  return found;
}

bool Sum::matches(const Sum& other, DataType type) const {
  const double tolerance = type == DataType::float64 ? 1e-15 : 1e-6;
  const auto same = [&](const Product& a, const Product& b) {
    return std::abs(a.coefficient / b.coefficient - 1) <= tolerance &&
           std::ranges::is_permutation(a.factors, b.factors);
  };
  const auto has_each_of = [&](const Sum& a, const Sum& b) {
    return std::ranges::all_of(b.terms_, [&](const Product& term) {
      return std::ranges::any_of(a.terms_, [&](const Product& own) { return same(own, term); });
    });
  };
  return terms_.size() == other.terms_.size() && has_each_of(*this, other) && has_each_of(other, *this);
}

}  // namespace supple::passes
