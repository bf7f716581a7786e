#include "inputs.hpp"
#include "output.hpp"

namespace supple::cli {
namespace {

Json describe(const std::vector<TensorInfo>& infos) {
  Json list = Json::array();
  for (const TensorInfo& info : infos) {
    Json shape = info.shape ? Json::array() : Json();
    for (const auto& [size, label] : info.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(size ? Json(*size) : label.empty() ? Json() : Json(label));
    }
    list.push_back(
        {{"name", info.name}, {"dtype", info.dtype ? Json(type_name(info)) : Json()}, {"shape", shape}});
  }
  return list;
}

void print_infos(const char* role, const std::vector<TensorInfo>& infos) {
  for (const TensorInfo& info : infos) {
    std::vector<std::string> sizes;
    for (const auto& [size, label] : info.shape.value_or(std::vector<Dimension>{{{}, "..."}})) {
      sizes.push_back(size ? std::to_string(*size) : label.empty() ? "?" : printable(label));
    }
    fmt::print("{:<9}{}: {} [{}]\n", role, printable(info.name), type_name(info), fmt::join(sizes, ", "));
  }
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.load);
  if (arguments.stage || arguments.dot) {
    const bool has_examples =
        !arguments.inputs.empty() || !arguments.dims.empty() || !arguments.shapes.empty();
    const std::string listing =
        model.inspect(arguments.stage.value_or(Stage::optimized), arguments.dot,
                      has_examples ? InputMaker(model, arguments).draw() : NamedTensors());
    return arguments.json ? print({{"listing", listing}}) : fmt::print("{}", listing);
  }
  if (arguments.json) {
    return print({{"inputs", describe(model.inputs())},
                  {"optional_inputs", describe(model.optional_inputs())},
                  {"outputs", describe(model.outputs())},
                  {"metadata", model.metadata()}});
  }
  print_infos("input", model.inputs());
  print_infos("optional", model.optional_inputs());
  print_infos("output", model.outputs());
  for (const auto& [key, value] : model.metadata())
    fmt::print("metadata {}: {:.200}\n", printable(key), printable(value));
}

}  // namespace supple::cli
