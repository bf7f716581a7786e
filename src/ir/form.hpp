#pragma once

#include <climits>
#include <functional>

#include "ir/module.hpp"

namespace supple::ir {

/// What is common to the values that may take one place: branches' results, a state from trip to trip, or the
/// tensors of a sequence.
struct Form {
  /// Sizes with symbols from `first_local` on mean nothing outside their graph, and are left out.
  explicit Form(Value value, int first_local = INT_MAX);

  /// Makes room for `other` too, and returns whether that changed anything.
  bool admit(const Form& other);

  /// Which sizes differ, or nothing if the rank or type does.
  std::optional<std::vector<bool>> changing() const;
  void admit(const std::optional<std::vector<bool>>& changes);

  /// A value of this form, with a new symbol for each size that differs.
  Value make(Module& module, Node* producer) const;

  DataType type{};
  bool opaque = false;
  std::vector<std::optional<Dim>> sizes;  ///< Nothing where they differ.
  std::shared_ptr<const Items> items;     ///< Of a container; null if nothing is known.

 private:
  void forget(int first_local);
};

/// A container is a vector of handles, which a run makes and follows on the host. This is what is known of
/// them at load. With it, most containers are never made.
struct Items {
  std::optional<Form> form;  ///< Of each item. Nothing if there can be none.
  std::optional<Values> list;
  /// If set, gives the item at a position, which is an integer with no axes, without using the container.
  std::function<Value(Value position)> at;
};

/// What is known of a container whose items each come from `a` or from `b`. Null stands for nothing.
std::shared_ptr<const Items> either(const std::shared_ptr<const Items>& a,
                                    const std::shared_ptr<const Items>& b);

}  // namespace supple::ir
