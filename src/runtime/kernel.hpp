#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>

#include "math/arguments.hpp"

namespace supple::runtime {

class Stream;

/// What a kernel may ask for while it binds.
class Binder {
 public:
  virtual ~Binder() = default;

  /// Aligned device memory that is the kernel's for the length of one launch.
  virtual math::Address scratch(int64_t bytes) = 0;

  /// Uninitialised host memory for a table, which lives as long as the plan.
  template <class T>
  T* table(int64_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    return static_cast<T*>(allocate(count * static_cast<int64_t>(sizeof(T))));
  }

  virtual void* allocate(int64_t bytes) = 0;
};

/// A kernel with its arguments for one shape: all that a run needs.
struct BoundKernel {
  void (*launch)(const void* args, Stream& stream) = nullptr;
  const void* args = nullptr;
};

/// A kernel prepared for one node of a program. It is immutable, and shared by all contexts.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual BoundKernel bind(const void* parameters, Binder& binder) const = 0;
  virtual std::string describe(const void* args, Stream& stream) const = 0;
};

/// A device's kernels, by the name of their parameters in math/kernels.hpp.
class KernelRegistry {
 public:
  /// Registers `K`, which has these members:
  ///
  ///     using Parameters = math::Softmax;
  ///     K(const Parameters&, SomeDevice&);             // Optional: prepares once per model.
  ///     Args bind(const Parameters&, Binder&) const;   // Once per shape. May be static.
  ///     static void launch(const Args&, SomeStream&);  // Once per run; neither allocates nor waits.
  ///     static std::string describe(const Args&);      // For the trace. May take the stream too.
  ///
  /// The constructor sees `math::unknown` for each size that is not fixed, and no valid address; its
  /// parameters die with the call, except for tapes. `Args` is trivially destructible, and may point into the
  /// kernel and into the parameters that `bind` got.
  template <class K, class SomeDevice>
  void add(SomeDevice& device) {
    using Parameters = typename K::Parameters;
    factories_[Parameters::name] = [&device](const void* parameters) -> std::unique_ptr<Kernel> {
      if constexpr (std::is_constructible_v<K, const Parameters&, SomeDevice&>) {
        return std::make_unique<Adapter<K, typename SomeDevice::Stream>>(
            *static_cast<const Parameters*>(parameters), device);
      } else {
        return std::make_unique<Adapter<K, typename SomeDevice::Stream>>();
      }
    };
  }

  /// Registers a kernel that takes its four steps in some other way.
  using Factory = std::function<std::unique_ptr<Kernel>(const void* parameters)>;
  void add(std::string_view name, Factory factory) { factories_[name] = std::move(factory); }

  bool has(std::string_view name) const { return factories_.contains(name); }

  /// Throws `UnsupportedError` if the device has no such kernel.
  std::unique_ptr<Kernel> prepare(std::string_view name, const void* parameters) const;

 private:
  template <class K, class SomeStream>
  class Adapter final : public Kernel {
   public:
    template <class... Arguments>
    explicit Adapter(Arguments&... arguments) : kernel_(arguments...) {}

    BoundKernel bind(const void* parameters, Binder& binder) const override {
      const auto& typed = *static_cast<const Parameters*>(parameters);
      return {launch, new (binder.table<Args>(1)) Args(kernel_.bind(typed, binder))};
    }

    std::string describe(const void* args, Stream& stream) const override {
      const Args& typed = *static_cast<const Args*>(args);
      if constexpr (requires(SomeStream & own) { K::describe(typed, own); }) {
        return K::describe(typed, static_cast<SomeStream&>(stream));
      } else {
        return K::describe(typed);
      }
    }

   private:
    using Parameters = typename K::Parameters;
    using Args =
        decltype(std::declval<const K&>().bind(std::declval<const Parameters&>(), std::declval<Binder&>()));
    static_assert(alignof(Args) <= alignof(std::max_align_t));

    static void launch(const void* args, Stream& stream) {
      K::launch(*static_cast<const Args*>(args), static_cast<SomeStream&>(stream));
    }

    K kernel_;
  };

  std::map<std::string_view, Factory> factories_;
};

}  // namespace supple::runtime
