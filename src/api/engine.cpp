#include "api/engine.hpp"

#include <algorithm>
#include <random>

#include "api/devices.hpp"
#include "api/operators.hpp"
#include "base/error.hpp"
#include "base/objects.hpp"
#include "observe/failure_dump.hpp"

namespace supple::api {
namespace {

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

onnx::SourceModel read_source(const std::shared_ptr<const MappedFile>& file,
                              std::optional<std::filesystem::path> folder, const LoadOptions& options,
                              const Allocator& allocator) {
  onnx::TensorReader tensors(file, std::move(folder), allocator);
  return onnx::import_model(file, tensors, gather_operators(options));
}

std::string list_names(const std::vector<TensorInfo>& infos) {
  constexpr std::size_t shown = 12;
  std::string text = infos.empty() ? "none" : "";
  for (std::size_t i = 0; i < std::min(infos.size(), shown); ++i)
    text += (i > 0 ? ", " : "") + quote(infos[i].name);
  return infos.size() > shown ? fmt::format("{} and {} more", text, infos.size() - shown) : text;
}

std::string declared_shape(const std::vector<Dimension>& shape) {
  std::string text;
  for (const auto& [size, name] : shape) {
    text += (text.empty() ? "" : ", ") + (size ? std::to_string(*size) : name.empty() ? "?" : escape(name));
  }
  return "[" + text + "]";
}

/// `types` are the tensor's own, and then those of what it holds.
bool fits(const Tensor& tensor, std::span<const DataType> types) {
  if (tensor.type() != types[0] || !tensor.is_on_host()) return false;
  if (!is_container(types[0])) return std::ssize(tensor.shape()) <= max_rank;
  const std::span items = handles_of(tensor);
  if (tensor.shape().size() != 1 || std::ranges::contains(items, nullptr)) return false;
  if (types[0] == DataType::sequence)
    return std::ranges::all_of(items, [&](Item item) { return fits(*item, types.subspan(1)); });
  return items.size() == 2 && fits(*items[0], types.subspan(1)) && fits(*items[1], types.subspan(2));
}

/// An input as programs see it, for which a container is a vector of handles.
TensorInfo program_view(TensorInfo info) {
  if (info.may_be_none) info.dtype = DataType::optional;
  if (is_container(info.dtype.value())) info.shape = std::vector<Dimension>(1);
  return info;
}

void check_items(const TensorInfo& info, const Tensor& container) {
  std::vector types = info.holds;
  types.insert(types.begin(), container.type());
  if (!fits(container, types))
    fail<InputError>("input {} must be a {} on the host, but holds something else", quote(info.name),
                     type_name(info));
}

}  // namespace

Engine::Engine(const std::shared_ptr<const MappedFile>& file, std::optional<std::filesystem::path> folder,
               LoadOptions options)
    : options_(std::move(options)),
      seed_(options_.seed ? *options_.seed : random_seed()),
      // On a GPU, it is the device that keeps to the limit.
      allocator_(options_.device == "cpu" ? options_.memory_limit : 0, options_.allocator),
      device_(make_device(options_, allocator_)),
      source_(read_source(file, std::move(folder), options_, allocator_)),
      compiler_(source_, options_, allocator_, *device_) {
  for (int i = 0; i < input_count(); ++i) {
    inputs_.emplace(source_.inputs[i].name, i);
    optional_.push_back(source_.constants.contains(source_.graphs[0].inputs[i]));
    if (!optional_[i]) plain_request_.inputs.push_back(i);
  }
  for (int i = 0; i < std::ssize(source_.outputs); ++i) {
    if (outputs_.emplace(source_.outputs[i].name, i).second) plain_request_.outputs.push_back(i);
  }
  if (!options_.failure_dump.empty())
    failure_dump_ = std::make_unique<observe::FailureDump>(options_.failure_dump);
  plain_request_.scrutiny = compiler_.usual_scrutiny();
  function(plain_request_, true);
  for (const auto& [id, constant] : source_.constants) constant.weight->detach();
}

int Engine::find_input(std::string_view name, int guess) const {
  if (guess < input_count() && source_.inputs[guess].name == name) return guess;
  const auto found = inputs_.find(name);
  if (found != inputs_.end()) return found->second;
  fail<InputError>("the model has no input {}; it has {}", quote(name), list_names(source_.inputs));
}

int Engine::find_output(std::string_view name) const {
  const auto found = outputs_.find(name);
  if (found != outputs_.end()) return found->second;
  fail<InputError>("the model has no output {}; it has {}", quote(name), list_names(source_.outputs));
}

void Engine::check_input(int input, const Tensor& tensor) const {
  if (!tensor || (tensor.data() == nullptr && tensor.size() > 0)) {
    fail<InputError>("input {} is null", quote(source_.inputs[input].name));
  }
  if (!tensor.is_on_host() && tensor.gpu() != device_->gpu()) {
    fail<InputError>("input {} is on {}, but the model runs on {}", quote(source_.inputs[input].name),
                     device_of(tensor), device_->name());
  }
  check_input(input, tensor.type(), tensor.shape());
  if (is_container(tensor.type())) check_items(source_.inputs[input], tensor);
}

Tensor Engine::admit_optional(int input, const Tensor& tensor) const {
  if (!tensor) return make_container(DataType::optional, {});
  check_input(input, tensor);
  return make_container(DataType::optional, {tensor.is_on_host() ? tensor : to_device(tensor, "cpu")});
}

void Engine::check_input(int input, DataType type, const Tensor::Shape& shape) const {
  const TensorInfo& info = source_.inputs[input];
  const std::string& name = info.name;
  const auto& declared = info.shape;
  if (type != *info.dtype)
    fail<InputError>("input {} has type {}, but the model needs {}", quote(name), type, type_name(info));
  if (!declared) {
    if (std::ssize(shape) <= max_rank) return;
    fail<InputError>("input {} has {} dimensions, and the limit is {}", quote(name), shape.size(), max_rank);
  }
  if (shape.size() != declared->size()) {
    fail<InputError>("input {} has shape {}, but the model needs {} dimensions: {}", quote(name),
                     to_string(shape), declared->size(), declared_shape(*declared));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*declared)[axis].size.value_or(shape[axis]) == shape[axis]) continue;
    fail<InputError>("input {} has shape {}, but the model needs {}", quote(name), to_string(shape),
                     declared_shape(*declared));
  }
}

onnx::Part Engine::part(const Request& request) const {
  const onnx::SourceGraph& main = source_.graphs[0];
  onnx::ValueIds outputs;
  for (const int output : request.outputs) outputs.push_back(main.outputs[output]);
  onnx::Part part{std::make_shared<const onnx::Schedule>(main, std::move(outputs))};
  for (const int input : request.inputs) {
    part.inputs.push_back(main.inputs[input]);
    part.input_infos.push_back(program_view(source_.inputs[input]));
  }
  for (const auto& watcher : request.watchers) {
    part.taps.emplace_back([watcher](const onnx::SourceNode& node) { return watcher->tap(node); });
  }
  return part;
}

std::shared_ptr<runtime::Function> Engine::function(const Request& request, bool is_loading) {
  const auto find = [&]() -> std::shared_ptr<runtime::Function> {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(functions_, request, &decltype(functions_)::value_type::first);
    return found != functions_.end() ? found->second : nullptr;
  };
  if (auto known = find()) return known;
  const std::lock_guard making(making_mutex_);
  if (auto known = find()) return known;

  // The usual case comes first, so that an odd first call does not choose the program for all the others.
  const onnx::Part whole = part(request);
  auto function = compiler_.make_function(whole, request.carried, request.scrutiny);
  compiler_.lower_ahead(whole, request.carried, request.scrutiny, *function, is_loading);

  const std::lock_guard lock(mutex_);
  std::erase_if(functions_, [&](const auto& entry) { return is_stale(entry.first); });
  if (functions_.size() == max_requests) functions_.erase(functions_.begin() + 1);  // The plain one stays.
  return functions_.emplace_back(request, std::move(function)).second;
}

bool Engine::is_stale(const Request& request) {
  return request.generation != compiler_.repairs().generation() ||
         std::ranges::any_of(request.watchers, [](const auto& watcher) { return watcher->has_stopped(); });
}

void Engine::require_status() const {
  require<RunError>(compiler_.checks_floats(),
                    "the float status is not kept: load the model with check_floats on");
}

std::string Engine::node_name(math::Origin origin) const {
  for (const onnx::SourceGraph& graph : source_.graphs) {
    for (const onnx::SourceNode& node : graph.nodes) {
      if (node.label.c_str() == origin) return node.name;
    }
  }
  return origin;
}

}  // namespace supple::api
