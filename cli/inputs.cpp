#include "inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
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

template <class Integer, class Real>
Tensor filled(DataType type, const Tensor::Shape& shape, Integer integer, Real real) {
  Tensor tensor(type, shape);
  const int width = size_of(type);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double wide = is_float(type) ? real() : 0;
    const auto narrow = static_cast<float>(wide);
    std::uint64_t bits = is_float(type) ? std::bit_cast<std::uint32_t>(narrow) : integer();
    if (type == DataType::float64) bits = std::bit_cast<std::uint64_t>(wide);
    if (type == DataType::float16) bits = to_float16(narrow).bits;
    if (type == DataType::bfloat16) bits = to_bfloat16(narrow).bits;
    std::memcpy(static_cast<std::byte*>(tensor.data()) + i * width, &bits, width);
  }
  return tensor;
}

}  // namespace

InputMaker::InputMaker(const Model& model, const Arguments& arguments)
    : model_(model), infos_(model.inputs()) {
  const auto require_input = [&](const std::string& name) {
    if (std::ranges::find(infos_, name, &TensorInfo::name) != infos_.end()) return;
    const auto optional = std::ranges::find(model.optional_inputs(), name, &TensorInfo::name);
    if (optional == model.optional_inputs().end()) {
      throw InputError(fmt::format("the model has no input {:?}: `supple inspect` lists them", name));
    }
    infos_.push_back(*optional);
  };
  for (const std::string& text : arguments.inputs) {
    const auto [name, value] = split_assignment(text);
    require_input(name);
    if (value == "true" || value == "false") {
      numbers_[name] = value == "true" ? "1" : "0";
    } else if (parse<double>(value)) {
      numbers_[name] = value;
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
    } else if (const auto number = numbers_.find(info.name); number != numbers_.end()) {
      const auto integer = parse<std::int64_t>(number->second);
      const double real = parse<double>(number->second).value();
      const int bits = type == DataType::boolean ? 1 : 8 * size_of(type) - (is_signed_integer(type) ? 1 : 0);
      const bool fits = integer && (*integer >= 0 || is_signed_integer(type)) &&
                        (*integer < 0 ? ~*integer : *integer) >> std::min(bits, 63) == 0;
      if (!is_float(type) && !fits) {
        throw InputError(fmt::format("input {:?} has type {}, which cannot hold {}", info.name, name_of(type),
                                     number->second));
      }
      inputs.push_back(
          {info.name, filled(
                          type, shape_of(info, sizes), [&] { return *integer; }, [&] { return real; })});
    } else if (invent) {
      std::uniform_real_distribution<double> unit;
      inputs.push_back({info.name, filled(
                                       type, shape_of(info, sizes), [&] { return made_up_integer_; },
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
