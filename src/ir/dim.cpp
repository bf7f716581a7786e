#include "ir/dim.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace supple::ir {
namespace {

using math::IntegerOp;
using Terms = std::vector<Term>;

// A product that would pass these stays a product, as expanding it could take exponential time.
constexpr std::size_t max_terms = 32;
constexpr std::size_t max_degree = 32;

int64_t fold(IntegerOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  require<ModelError>(math::compute(op, a, b, 0, result), "a size overflows, from {} and {}", a, b);
  return result;
}

Terms terms_of(Dim dim) {
  if (!dim.is_constant()) return dim.polynomial()->terms;
  return dim == 0 ? Terms{} : Terms{{dim.key().second, {}}};
}

Symbols& symbols_of(Dim a, Dim b) { return *(a.is_constant() ? b : a).polynomial()->symbols; }

bool newer(const Atom* a, const Atom* b) { return a->id > b->id; }

/// The graded lexicographic order, which multiplication preserves; long division needs that.
bool precedes(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, newer);
}

Dim collect(Symbols& symbols, Terms terms) {
  std::ranges::sort(terms, precedes);
  Terms merged;
  for (Term& term : terms) {
    if (merged.empty() || merged.back().factors != term.factors) {
      merged.push_back(std::move(term));
    } else {
      merged.back().coefficient = fold(IntegerOp::add, merged.back().coefficient, term.coefficient);
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return symbols.intern(std::move(merged));
}

Dim operation(IntegerOp op, Dim a, Dim b, Range range) {
  if (range.low == range.high) return range.low;
  const bool commutes = op != IntegerOp::divide && op != IntegerOp::less_equal;
  if (commutes && a.key() < b.key()) std::swap(a, b);
  return symbols_of(a, b).intern(op, {a, b, 0}, range);
}

/// The range of `a - b`, which is tighter than theirs alone where terms cancel.
Range difference(Dim a, Dim b) {
  if (a.is_constant() || b.is_constant()) {
    const Range x = a.range();
    const Range y = b.range();
    const auto sign = [](int64_t p, int64_t q) { return p < q ? -1 : p > q ? 1 : 0; };
    return {sign(x.low, y.high), sign(x.high, y.low)};  // Only the signs matter, and these cannot overflow.
  }
  return (a - b).range();
}

}  // namespace

std::optional<int> Dim::symbol() const {
  if (is_constant() || polynomial_->terms.size() != 1) return std::nullopt;
  const Term& term = polynomial_->terms[0];
  const bool plain = term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->symbol >= 0;
  return plain ? std::optional(term.factors[0]->symbol) : std::nullopt;
}

int Dim::newest_symbol() const { return is_constant() ? -1 : polynomial_->newest_symbol; }
bool Dim::known_at_entry() const { return is_constant() || polynomial_->known_at_entry; }
Range Dim::range() const { return is_constant() ? Range{value_, value_} : polynomial_->range; }
std::pair<int, int64_t> Dim::key() const { return {is_constant() ? 0 : polynomial_->id, value_}; }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return fold(IntegerOp::add, *a.constant(), *b.constant());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Terms terms = terms_of(a);
  std::ranges::move(terms_of(b), std::back_inserter(terms));
  return collect(symbols_of(a, b), std::move(terms));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? 0 : a + -b; }

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return fold(IntegerOp::multiply, *a.constant(), *b.constant());
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  if (a.is_constant()) std::swap(a, b);
  if (const auto scale = b.constant()) {
    Terms terms = terms_of(a);
    for (Term& term : terms) term.coefficient = fold(IntegerOp::multiply, term.coefficient, *scale);
    return symbols_of(a, b).intern(std::move(terms));
  }
  const Terms& left = a.polynomial()->terms;
  const Terms& right = b.polynomial()->terms;
  if (left.size() * right.size() > max_terms ||
      left[0].factors.size() + right[0].factors.size() > max_degree) {
    return operation(IntegerOp::multiply, a, b, {});
  }
  Terms terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{fold(IntegerOp::multiply, x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), newer);
    }
  }
  return collect(symbols_of(a, b), std::move(terms));
}

std::optional<Dim> divide_exactly(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  if (b == 1 || b == -1) return a * b;
  const Term divisor = terms_of(b)[0];
  Dim quotient = 0;
  for (std::size_t step = 0; a != 0; ++step) {
    const Term lead = terms_of(a)[0];
    if (step > max_terms || lead.coefficient == INT64_MIN || lead.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(lead.factors, divisor.factors, newer)) {
      return std::nullopt;
    }
    Term term{lead.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(term.factors), newer);
    const Dim part = term.factors.empty() ? Dim(term.coefficient) : symbols_of(a, b).intern({term});
    quotient = quotient + part;
    a = a - part * b;
  }
  return quotient;
}

Dim operator/(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return fold(IntegerOp::divide, *a.constant(), *b.constant());
  if (const auto exact = divide_exactly(a, b)) return *exact;
  const int64_t divisor = b.constant().value_or(0);
  if (divisor <= 0) {
    const bool natural = a.range().low >= 0 && b.range().low >= 0;
    return operation(IntegerOp::divide, a, b, natural ? Range{0, a.range().high} : Range{});
  }
  // Whole multiples come out, so that equal sizes have one spelling: (h - 1) / 2 + 1 is (h + 1) / 2.
  Terms whole;
  Terms rest;
  for (const Term& term : terms_of(a)) {
    const int64_t remainder = (term.coefficient % divisor + (term.coefficient < 0 ? divisor : 0)) % divisor;
    const bool splits = term.factors.empty() || remainder == 0;
    if (splits) whole.push_back({fold(IntegerOp::divide, term.coefficient, divisor), term.factors});
    rest.push_back({splits ? remainder : term.coefficient, term.factors});
  }
  const Dim numerator = collect(symbols_of(a, b), rest);
  const Range range{fold(IntegerOp::divide, numerator.range().low, divisor),
                    fold(IntegerOp::divide, numerator.range().high, divisor)};
  return collect(symbols_of(a, b), whole) + operation(IntegerOp::divide, numerator, b, range);
}

Dim operator%(Dim a, Dim b) { return a - a / b * b; }
Dim ceil_divide(Dim a, Dim b) { return b.range().low > 0 ? (a + (b - 1)) / b : -(-a / b); }

Dim min(Dim a, Dim b) {
  const Range gap = difference(a, b);
  if (gap.high <= 0 || gap.low >= 0) return gap.high <= 0 ? a : b;
  return operation(IntegerOp::min, a, b,
                   {std::min(a.range().low, b.range().low), std::min(a.range().high, b.range().high)});
}

Dim max(Dim a, Dim b) {
  const Range gap = difference(a, b);
  if (gap.high <= 0 || gap.low >= 0) return gap.high <= 0 ? b : a;
  return operation(IntegerOp::max, a, b,
                   {std::max(a.range().low, b.range().low), std::max(a.range().high, b.range().high)});
}

Dim equal(Dim a, Dim b) {
  if (a == b) return 1;
  const Range gap = difference(a, b);
  if (gap.low > 0 || gap.high < 0) return 0;
  return operation(IntegerOp::equal, a, b, {0, 1});
}

Dim less_equal(Dim a, Dim b) {
  const Range gap = difference(a, b);
  return operation(IntegerOp::less_equal, a, b, {gap.high <= 0 ? 1 : 0, gap.low <= 0 ? 1 : 0});
}

Dim negate(Dim condition) { return 1 - condition; }
Dim not_equal(Dim a, Dim b) { return negate(equal(a, b)); }
Dim less(Dim a, Dim b) { return negate(less_equal(b, a)); }
Dim both(Dim a, Dim b) { return min(a, b); }
Dim either(Dim a, Dim b) { return max(a, b); }

Dim select(Dim condition, Dim if_true, Dim if_false) {
  if (condition.is_constant() || if_true == if_false) return condition == 0 ? if_false : if_true;
  const Range range{std::min(if_true.range().low, if_false.range().low),
                    std::max(if_true.range().high, if_false.range().high)};
  return condition.polynomial()->symbols->intern(IntegerOp::select, {condition, if_true, if_false}, range);
}

Dim product(std::span<const Dim> sizes) {
  if (std::ranges::contains(sizes, Dim(0))) return 0;
  Dim result = 1;
  for (const Dim size : sizes) result = result * size;
  return result;
}

std::optional<std::vector<int64_t>> constants(std::span<const Dim> sizes) {
  std::vector<int64_t> values;
  for (const Dim size : sizes) {
    if (!size.is_constant()) return std::nullopt;
    values.push_back(*size.constant());
  }
  return values;
}

}  // namespace supple::ir
