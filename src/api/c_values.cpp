#include "api/c_values.hpp"

#include <supple/objects.hpp>

#include "api/devices.hpp"
#include "base/custom_node.hpp"

namespace supple::api {
namespace {

Tensor from_c(const supple_named_tensor& named) {
  const auto& [data, bytes, sizes, rank, number] = named.tensor;
  const TypeInfo* type = find_type(number);
  require<InputError>(type != nullptr, "there is no type {}", number);
  require<InputError>(0 <= rank && rank <= max_rank, "no tensor can have {} dimensions", rank);
  const std::span shape = given_list(sizes, rank, "its shape");
  Tensor tensor(type->type, {shape.begin(), shape.end()}, data, nullptr,
                named.device != nullptr ? parse_gpu(named.device) : Tensor::host);
  require<InputError>(bytes == tensor.size_in_bytes(), "it has {} bytes, but {} {} takes {}", bytes,
                      tensor.type(), to_string(shape), tensor.size_in_bytes());
  require<InputError>(data != nullptr || bytes == 0, "its data is null");
  if (tensor.type() != DataType::string) return tensor;
  require<InputError>(tensor.is_on_host(), "strings must be on the host");
  return make_strings(api::from_c(supple_texts{static_cast<std::size_t>(tensor.size()),
                                               static_cast<const char* const*>(data)}),
                      tensor.shape());
}

}  // namespace

std::vector<std::string> from_c(const supple_texts& texts) {
  std::vector<std::string> copies;
  for (const char* text : given_list(texts.items, texts.count, "a list of strings"))
    copies.emplace_back(&given(text, "a string"));
  return copies;
}

NamedTensors from_c(const supple_tensors& tensors) {
  NamedTensors views;
  views.reserve(tensors.count);
  for (const supple_named_tensor& named : given_list(tensors.items, tensors.count, "a list of tensors")) {
    const char* name = &given(named.name, "a tensor's name");
    try {
      views.push_back({name, from_c(named)});
    } catch (const InputError&) {
      rethrow_within(quote(name));
    }
  }
  return views;
}

OwnedTexts::OwnedTexts(std::vector<std::string> texts)
    : supple_texts{texts.size()}, texts_(std::move(texts)) {
  for (const std::string& text : texts_) pointers_.push_back(text.c_str());
  items = pointers_.data();
}

OwnedTensors::OwnedTensors(NamedTensors tensors)
    : supple_tensors{tensors.size()}, tensors_(std::move(tensors)) {
  const auto keep = [&](std::vector<std::string> texts) {
    return texts_.emplace_back(std::make_unique<OwnedTexts>(std::move(texts)))->items;
  };
  described_.reserve(count);
  for (const auto& [name, tensor] : tensors_) {
    if (is_container(tensor.type()))
      fail<UnsupportedError>("{} is a {}, which the C API cannot give", quote(name), tensor.type());
    supple_tensor described{tensor.data(), tensor.size_in_bytes(), tensor.shape().data(),
                            static_cast<std::int32_t>(tensor.shape().size()),
                            static_cast<std::int32_t>(tensor.type())};
    if (tensor.type() == DataType::string) {
      std::vector<std::string> strings;
      for (const String& string : tensor.values<String>()) strings.emplace_back(string.view());
      described.data = static_cast<void*>(const_cast<const char**>(keep(std::move(strings))));
    }
    described_.push_back(
        {name.c_str(), described, tensor.is_on_host() ? nullptr : *keep({device_of(tensor)})});
  }
  items = described_.data();
}

OwnedTensors::OwnedTensors(const std::vector<TensorInfo>& declared) : supple_tensors{declared.size()} {
  for (const TensorInfo& info : declared) {
    Tensor::Shape& shape = shapes_.emplace_back();
    for (const Dimension& axis : info.shape.value_or(std::vector<Dimension>()))
      shape.push_back(axis.size.value_or(-1));
    described_.push_back(
        {info.name.c_str(),
         {nullptr, 0, shape.data(), info.shape ? static_cast<std::int32_t>(shape.size()) : -1,
          info.dtype ? static_cast<std::int32_t>(*info.dtype) : std::int32_t{SUPPLE_NO_TYPE}}});
  }
  items = described_.data();
}

}  // namespace supple::api
