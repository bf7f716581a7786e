#include "base/objects.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace supple {
namespace {

constexpr std::int64_t smallest_block = 256;
constexpr std::int64_t largest_block = 1 << 20;

thread_local ObjectStore* current_store = nullptr;

}  // namespace

Tensor make_strings(const std::vector<std::string_view>& strings, Tensor::Shape shape) {
  if (element_count(shape, DataType::string) != std::ssize(strings))
    fail<InputError>("{} strings do not fill the shape {}", strings.size(), to_string(shape));
  const auto store = std::make_shared<ObjectStore>();
  const Tensor& handles = *store->add(DataType::string, std::move(shape));
  std::ranges::transform(strings, handles.values<String>().begin(),
                         [&](std::string_view text) { return store->add(text); });
  return {DataType::string, handles.shape(), handles.data(), store};
}

Tensor make_container(DataType type, std::vector<Tensor> items) {
  struct Owner {
    std::vector<Tensor> items;
    std::vector<Item> handles;
  };
  const auto owner = std::make_shared<Owner>(Owner{std::move(items)});
  for (const Tensor& item : owner->items) {
    require<InputError>(item && (item.data() != nullptr || item.size() == 0),
                        "a {} cannot hold a null tensor", type);
    require<InputError>(item.is_on_host(), "a {} holds only tensors on the host", type);
    owner->handles.push_back(&item);
  }
  return {type, {std::ssize(owner->handles)}, static_cast<void*>(owner->handles.data()), owner};
}

Tensor make_sequence(std::vector<Tensor> items) {
  for (const Tensor& item : items) {
    require<InputError>(item.type() == items[0].type(), "a sequence cannot hold both {} and {}",
                        items[0].type(), item.type());
  }
  return make_container(DataType::sequence, std::move(items));
}

Tensor make_map(Tensor keys, Tensor values) {
  if (keys.shape().size() != 1 || values.shape() != keys.shape()) {
    fail<InputError>("a map needs two vectors of one length, not the shapes {} and {}",
                     to_string(keys.shape()), to_string(values.shape()));
  }
  return make_container(DataType::map, {std::move(keys), std::move(values)});
}

std::span<Item> handles_of(const Tensor& container) {
  require<InputError>(container && is_container(container.type()), "a tensor of {} has no items",
                      container.type());
  return {static_cast<Item*>(container.data()), static_cast<std::size_t>(container.size())};
}

std::vector<Tensor> items_of(const Tensor& container) {
  std::vector<Tensor> items;
  for (const Item item : handles_of(container)) {
    require<InputError>(item != nullptr, "the {} has not been filled", container.type());
    items.push_back(*item);
  }
  return items;
}

Tensor clone_objects(const Tensor& tensor) {
  if (tensor.type() == DataType::string) return make_strings(tensor.values<String>(), tensor.shape());
  std::vector<Tensor> items = items_of(tensor);
  for (Tensor& item : items) item = item.clone();
  return make_container(tensor.type(), std::move(items));
}

Tensor keep_for_run(const Tensor& tensor) {
  ObjectStore& store = ObjectStore::current();
  Tensor copy = *store.add(tensor);
  if (copy.type() == DataType::string) {
    for (String& text : copy.values<String>()) text = store.add(text);
  } else if (is_container(copy.type())) {
    for (Item* next = handles_of(copy).data(); const Tensor& item : items_of(tensor))
      *next++ = store.add(keep_for_run(item));
  }
  return copy;
}

String ObjectStore::add(std::string_view text, std::string_view suffix) {
  String handle;
  const std::size_t size = text.size() + suffix.size();
  if (size == 0) return handle;
  auto* record = reinterpret_cast<char*>(allocate(static_cast<std::int64_t>(sizeof size + size)));
  std::memcpy(record, &size, sizeof size);
  std::ranges::copy(suffix, std::ranges::copy(text, record + sizeof size).out);
  handle.record_ = record;
  return handle;
}

Item ObjectStore::add(const Tensor& tensor) {
  const Item copy = add(tensor.type(), tensor.shape());
  std::copy_n(static_cast<const std::byte*>(tensor.data()), tensor.size_in_bytes(),
              static_cast<std::byte*>(copy->data()));
  return copy;
}

Item ObjectStore::add(DataType type, Tensor::Shape shape) {
  const std::int64_t count = element_count(shape, type);
  if (count < 0) fail<RunError>("a tensor of shape {} is too large", to_string(shape));
  // The spare bytes stand for the `Tensor` itself, so that endless empty ones also reach the memory limit.
  std::byte* data = allocate(count * size_of(type) + static_cast<std::int64_t>(sizeof(Tensor)));
  return &tensors_.emplace_back(type, std::move(shape), data);
}

std::byte* ObjectStore::allocate(std::int64_t bytes) {
  bytes = (bytes + 7) & -8;
  if (bytes > largest_block / 4) return blocks_.emplace_back(allocator_.allocate(bytes)).get();
  if (bytes > std::ssize(room_)) {
    block_size_ = std::clamp(std::max(2 * block_size_, bytes), smallest_block, largest_block);
    room_ = {blocks_.emplace_back(allocator_.allocate(block_size_)).get(),
             static_cast<std::size_t>(block_size_)};
  }
  return std::exchange(room_, room_.subspan(bytes)).data();
}

void ObjectStore::clear() {
  if (blocks_.empty()) return;
  tensors_.clear();
  blocks_.clear();
  room_ = {};
  block_size_ = 0;
}

ObjectStore& ObjectStore::current() {
  require<RunError>(current_store != nullptr,
                    "strings and sequences can be made only on the thread of a run");
  return *current_store;
}

ObjectStore::Run::Run(ObjectStore& store) : outer_(std::exchange(current_store, &store)) {}

ObjectStore::Run::~Run() { std::exchange(current_store, outer_)->clear(); }

}  // namespace supple
