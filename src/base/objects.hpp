#pragma once

// Kernels move handles as they move numbers, and so cannot count references. Instead, what a handle leads to
// outlives any run that can meet it: it belongs to the model, to the caller's input, to the carried state, or
// to the run's own store.

#include <deque>

#include <supple/objects.hpp>

#include "base/memory.hpp"

namespace supple {

/// An element of a container. A sequence has one for each tensor, a map has two, and an optional at most one.
using Item = const Tensor*;

/// The elements of a container. Throws `InputError` for another tensor.
std::span<Item> handles_of(const Tensor& container);

/// A container that keeps `items`.
Tensor make_container(DataType type, std::vector<Tensor> items);

/// A copy that depends on nothing that the handles of `tensor` lead to.
Tensor clone_objects(const Tensor& tensor);

/// Keeps strings and tensors until it is cleared. One thread uses it at a time.
class ObjectStore {
 public:
  explicit ObjectStore(const Allocator& allocator = Allocator()) : allocator_(allocator) {}

  /// These copy their argument, though not what its own handles lead to.
  String add(std::string_view text, std::string_view suffix = {});
  Item add(const Tensor& tensor);
  /// A tensor whose elements are for the caller to set.
  Item add(DataType type, Tensor::Shape shape);

  void clear();

  /// The store of the run that this thread is in, where a host operator puts what it makes.
  static ObjectStore& current();

  /// While it lives, `store` is this thread's current one. Then it is cleared.
  class Run {
   public:
    explicit Run(ObjectStore& store);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

   private:
    ObjectStore* outer_;
  };

 private:
  std::byte* allocate(std::int64_t bytes);

  Allocator allocator_;
  std::vector<Memory> blocks_;
  std::span<std::byte> room_;
  std::int64_t block_size_ = 0;
  std::deque<Tensor> tensors_;
};

}  // namespace supple
