#include "values.hpp"

#include <algorithm>

#include <supple/error.hpp>
#include <supple/objects.hpp>

namespace supple::python {
namespace {

/// The input's own type, and then those of what it holds. None if there is no such input.
std::vector<DataType> declared_types(const Model& model, const std::string& name) {
  for (const auto* infos : {&model.inputs(), &model.optional_inputs()}) {
    const auto info = std::ranges::find(*infos, name, &TensorInfo::name);
    if (info == infos->end()) continue;
    std::vector types = info->holds;
    types.insert(types.begin(), info->dtype.value());
    return types;
  }
  return {};
}

}  // namespace

std::string name_of(nb::handle key) {
  std::optional<std::string> name = nb::isinstance<nb::str>(key) ? bytes_of(key) : std::nullopt;
  if (!name) throw InputError(std::string("a name must be a str, not ") + nb::repr(key).c_str());
  return *std::move(name);
}

nb::dict as_dict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  return nb::borrow<nb::dict>(helper("supple._inputs", "as_dict")(mapping));
}

Feeds::Feeds(const Model& model, nb::handle mapping, void* stream) {
  const nb::dict feeds = as_dict(mapping);
  tensors.reserve(feeds.size());
  arrays_.reserve(feeds.size());
  for (const auto [key, value] : feeds) {
    std::string name = name_of(key);
    Tensor tensor = is_array(value) ? view(value, name) : view_gpu_tensor(value, name, stream);
    if (!tensor && !value.is_none()) tensor = convert(value, name, declared_types(model, name));
    tensors.push_back({std::move(name), std::move(tensor)});
  }
}

Tensor Feeds::view(nb::handle array, const std::string& name) {
  return view_array(arrays_.emplace_back(nb::borrow(array)), name);
}

Tensor Feeds::convert(nb::handle value, const std::string& name, std::span<const DataType> types) {
  if (types.empty() || !is_container(types[0])) {
    if (is_array(value)) return view(value, name);
    return view(helper("supple._inputs", "as_array")(to_str(name), value,
                                                     types.empty() ? nb::none() : to_dtype(types[0])),
                name);
  }
  if (types[0] == DataType::map && nb::hasattr(value, "keys")) {
    const nb::dict map = as_dict(value);
    return make_map(convert(map.keys(), name, types.subspan(1)),
                    convert(map.values(), name, types.subspan(2)));
  }
  if (types[0] == DataType::map || !(nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value))) {
    throw InputError("input \"" + name + "\" needs a " + (types[0] == DataType::map ? "dict" : "list") +
                     ", not " + Py_TYPE(value.ptr())->tp_name);
  }
  std::vector<Tensor> items;
  for (const nb::handle item : value) items.push_back(convert(item, name, types.subspan(1)));
  return make_sequence(std::move(items));
}

}  // namespace supple::python
