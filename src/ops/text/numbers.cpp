// Numbers as text, and text as numbers, whatever the locale.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "math/elements.hpp"
#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

/// The fewest digits that give the number back, with no exponent.
template <class T>
String print(T number, ObjectStore& store) {
  char text[400];  // The least float64 has 324 places.
  if constexpr (std::is_integral_v<T>) {
    return store.add({text, std::to_chars(text, std::end(text), number).ptr});
  } else {
    if (!std::isfinite(number)) return store.add(std::isnan(number) ? "NaN" : number < 0 ? "-INF" : "INF");
    return store.add({text, std::to_chars(text, std::end(text), number, std::chars_format::fixed).ptr});
  }
}

template <class T>
std::optional<T> parse_exactly(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

template <class T>
T parse(std::string_view whole) {
  constexpr const char* spaces = " \t\n\r";
  std::string_view text = whole.substr(0, whole.find_last_not_of(spaces) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (const auto number = parse_exactly<T>(text)) return *number;
  // An integer may be written with a fraction, and a float may be out of its type's range.
  // For this type libstdc++ 12 reads on to a zero byte, which only a copy has.
  if (const auto number = parse_exactly<long double>(std::string(text))) {
    const auto wide = static_cast<double>(*number);
    if (std::is_floating_point_v<T> || (math::lowest<T> <= *number && *number <= math::highest<T>))
      return math::convert<T>(wide);
  }
  fail<RunError>("the string {} cannot be read as {}", quote(whole.substr(0, 100)), data_type_of<T>);
}

template <class Visitor>
void visit_elements(const Tensor& tensor, const Visitor& visitor) {
  switch (tensor.type()) {
    case DataType::string: return visitor(tensor.values<String>());
    case DataType::float32: return visitor(tensor.values<float>());
    case DataType::float64: return visitor(tensor.values<double>());
    case DataType::int64: return visitor(tensor.values<int64_t>());
    case DataType::uint64: return visitor(tensor.values<std::uint64_t>());
    default: fail<RunError>("{} cannot be converted here", tensor.type());
  }
}

/// The type through which `type` is printed or parsed.
DataType spelt_as(DataType type, bool is_parsed) {
  if (is_parsed && type == DataType::boolean) return DataType::float64;
  if (is_float(type) || is_narrow_float(type))
    return type == DataType::float32 || (size_of(type) < 4 && !is_parsed) ? DataType::float32
                                                                          : DataType::float64;
  return type == DataType::uint64 ? type : DataType::int64;
}

}  // namespace

void convert_on_host(const Tensor& source, const Tensor& target) {
  ObjectStore& store = ObjectStore::current();
  visit_elements(source, [&]<class From>(std::span<From> from) {
    visit_elements(target, [&]<class To>(std::span<To> to) {
      std::ranges::transform(from, to.begin(), [&](From x) {
        if constexpr (std::is_same_v<From, To>) {
          return x;
        } else if constexpr (std::is_same_v<From, String>) {
          return parse<To>(x);
        } else if constexpr (std::is_same_v<To, String>) {
          return print(x, store);
        } else {
          return math::convert<To>(x);
        }
      });
    });
  });
}

ir::Value convert_text(ir::Value x, DataType type) {
  const bool prints = type == DataType::string;
  if (prints) x = cast(x, spelt_as(x.type(), false));
  return run_on_host(x.module(), "Cast", {x}, {exact(prints ? type : spelt_as(type, true), x.shape())},
                     [](supple::Call call) { convert_on_host(call.input(0), call.output(0)); })[0];
}

}  // namespace supple::ops
