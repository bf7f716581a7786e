#include "inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

namespace supple::cli {
namespace {

template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::int64_t parse_size(std::string_view text) {
  const auto size = parse<std::int64_t>(text);
  if (!size || *size < 0) throw InputError(fmt::format("{:?} is not a size", text));
  return *size;
}

std::pair<std::string, std::string> split_assignment(const std::string& text) {
  const std::size_t sign = text.find('=');
  if (sign == std::string::npos) throw InputError(fmt::format("{:?} must have the form name=value", text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

bool takes_reals(DataType type) { return is_float(type) || is_narrow_float(type); }

bool holds(DataType type, std::int64_t integer) {
  const auto real = static_cast<double>(integer);
  if (is_narrow(type)) return least_of(type) <= real && real <= largest_of(type);
  const int bits = type == DataType::boolean ? 1 : 8 * size_of(type) - (is_signed_integer(type) ? 1 : 0);
  return (integer >= 0 || is_signed_integer(type)) &&
         (integer < 0 ? ~integer : integer) >> std::min(bits, 63) == 0;
}

template <class Real>
Tensor filled(DataType type, const Tensor::Shape& shape, std::int64_t integer, Real real) {
  Tensor tensor(type, shape);
  visit_type(type, [&]<class T>(T) {
    constexpr DataType own = data_type_of<T>;
    std::ranges::generate(tensor.values<T>(), [&] {
      if constexpr (own == DataType::float16) {
        return to_float16(static_cast<float>(real()));
      } else if constexpr (own == DataType::bfloat16) {
        return to_bfloat16(static_cast<float>(real()));
      } else if constexpr (is_narrow_float(own)) {
        return to_narrow<own>(static_cast<float>(real()));
      } else if constexpr (is_narrow_integer(own)) {
        return to_narrow<own>(static_cast<std::int32_t>(integer));
      } else {
        return is_float(own) ? static_cast<T>(real()) : static_cast<T>(integer);
      }
    });
  });
  return tensor;
}

Tensor filled(const Tensor::Shape& shape, std::string_view text) {
  return make_strings(std::vector(Tensor(DataType::string, shape).size(), text), shape);
}

Tensor from_literal(const TensorInfo& info, const Tensor::Shape& shape, const std::string& text) {
  const DataType type = info.dtype.value();
  if (type == DataType::string) return filled(shape, text);
  const auto integer = parse<std::int64_t>(text);
  if (!takes_reals(type) && (is_container(type) || !integer || !holds(type, *integer)))
    throw InputError(
        fmt::format("input {:?} has type {}, which cannot hold {}", info.name, name_of(type), text));
  return filled(type, shape, integer.value_or(0), [real = parse<double>(text).value()] { return real; });
}

}  // namespace

InputMaker::InputMaker(const Model& model, const Arguments& arguments)
    : model_(model), infos_(model.inputs()) {
  const auto require_input = [&](const std::string& name) {
    if (std::ranges::contains(infos_, name, &TensorInfo::name)) return;
    const auto optional = std::ranges::find(model.optional_inputs(), name, &TensorInfo::name);
    if (optional == model.optional_inputs().end()) {
      throw InputError(fmt::format("the model has no input {:?}: `supple inspect` lists them", name));
    }
    infos_.push_back(*optional);
  };
  for (const std::string& text : arguments.inputs) {
    const auto [name, value] = split_assignment(text);
    require_input(name);
    const DataType type = std::ranges::find(infos_, name, &TensorInfo::name)->dtype.value();
    if (type == DataType::sequence) {
      std::vector items = files_.contains(name) ? items_of(files_[name]) : std::vector<Tensor>();
      if (!value.empty()) items.push_back(read_tensor(value));
      files_[name] = make_sequence(std::move(items));
    } else if (type == DataType::string ? !value.ends_with(".npy") && !value.ends_with(".pb")
                                        : parse<double>(value).has_value()) {
      literals_[name] = value;
    } else if (value == "true" || value == "false") {
      literals_[name] = value == "true" ? "1" : "0";
    } else {
      files_[name] = read_tensor(value);
    }
  }
  for (const std::string& text : arguments.shapes) {
    const auto [name, value] = split_assignment(text);
    require_input(name);
    Tensor::Shape& shape = shapes_[name];
    for (const auto size : std::views::split(value, 'x'))
      shape.push_back(parse_size({size.begin(), size.end()}));
  }
  for (const std::string& text : arguments.dims) {
    const auto [name, value] = split_assignment(text);
    const auto has_it = [&name = name](const TensorInfo& info) {
      return info.shape && std::ranges::find(*info.shape, name, &Dimension::name) != info.shape->end();
    };
    if (std::ranges::none_of(infos_, has_it))
      throw InputError(fmt::format("no input has a dimension {:?}", name));
    const std::size_t dots = value.find("..");
    const Range range{parse_size(value.substr(0, dots)),
                      parse_size(dots == std::string::npos ? value : value.substr(dots + 2))};
    if (range.low > range.high) throw InputError(fmt::format("the range {:?} is empty", value));
    dims_[name] = range;
  }
}

NamedTensors InputMaker::given() { return make(false); }
NamedTensors InputMaker::draw() { return make(true); }

bool InputMaker::varies() const {
  return std::ranges::any_of(dims_, [](const auto& dim) { return dim.second.low < dim.second.high; });
}

void InputMaker::try_out() {
  // Ones make masks that hide nothing; zeros are an index into any table.
  try {
    model_.run(draw());
  } catch (const RunError&) {
    made_up_integer_ = 0;
    model_.run(draw());
  }
}

NamedTensors InputMaker::make(bool invent) {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, range] : dims_)
    sizes[name] = std::uniform_int_distribution(range.low, range.high)(random_);
  for (const TensorInfo& info : infos_) {
    const auto file = files_.find(info.name);
    if (file == files_.end() || !info.shape || info.shape->size() != file->second.shape().size()) continue;
    for (std::size_t axis = 0; const Dimension& dimension : *info.shape) {
      sizes.emplace(dimension.name, file->second.shape()[axis++]);
    }
  }

  NamedTensors inputs;
  for (const TensorInfo& info : infos_) {
    const DataType type = info.dtype.value();
    if (const auto file = files_.find(info.name); file != files_.end()) {
      inputs.push_back({info.name, file->second});
    } else if (const auto literal = literals_.find(info.name); literal != literals_.end()) {
      inputs.push_back({info.name, from_literal(info, shape_of(info, sizes), literal->second)});
    } else if (invent && !info.may_be_none) {
      if (is_container(type))
        throw InputError(
            fmt::format("input {:?} is a {}, which cannot be made up", info.name, name_of(type)));
      std::uniform_real_distribution<double> unit;
      const Tensor::Shape shape = shape_of(info, sizes);
      inputs.push_back({info.name, type == DataType::string ? filled(shape, std::to_string(made_up_integer_))
                                                            : filled(type, shape, made_up_integer_,
                                                                     [&] { return unit(random_); })});
    }
  }
  return inputs;
}

Tensor::Shape InputMaker::shape_of(const TensorInfo& info,
                                   const std::map<std::string, std::int64_t>& sizes) const {
  if (const auto shape = shapes_.find(info.name); shape != shapes_.end()) return shape->second;
  if (!info.shape)
    throw InputError(fmt::format("input {:?} has no declared rank: give its --shape", info.name));
  Tensor::Shape shape;
  for (const auto& [fixed, name] : *info.shape) {
    shape.push_back(fixed.value_or(!name.empty() && sizes.contains(name) ? sizes.at(name) : 1));
  }
  return shape;
}

}  // namespace supple::cli
