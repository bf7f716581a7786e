#pragma once

// How a kernel tells the device what to launch.
//
// Arguments lie in device memory, so a graph holds only functions and grids. Shapes that agree on those share
// one graph: a kernel should let its grid change rarely, and have blocks loop or leave according to its
// arguments.

#include <array>
#include <bit>
#include <memory_resource>
#include <optional>

#include "cuda/device.hpp"
#include "cuda/digest.hpp"
#include "cuda/kernels/run.hpp"

namespace supple::cuda {

struct Grid {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

/// One launch on the GPU.
struct Step {
  const Function* function = nullptr;
  Grid grid;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  int offset = 0;  ///< Of its arguments among the work's.
};

/// Arguments start on multiples of this.
inline constexpr int argument_alignment = 16;

/// One row that a norm makes, or that a product could make itself in that norm's place.
struct NormedRow {
  math::Address address;  ///< Absent if there is none.
  int64_t columns = 0;
  bool is_made = false;
};

/// Collects the steps of one kernel for one shape. They run in turn.
class Steps {
 public:
  Steps(runtime::Binder& binder, const Properties& properties, std::pmr::memory_resource& memory)
      : binder_(binder), properties_(properties), steps_(&memory), words_(&memory) {}

  const Properties& properties() const { return properties_; }

  /// Adds a step, with all the threads and shared memory that the function's source allows. The reference is
  /// good until the next.
  template <class Arguments>
  Step& launch(const SharedFunction& function, Grid grid, const Arguments& arguments) {
    Step& step = launch(function, grid);
    append(arguments);
    return step;
  }

  /// Likewise, for arguments that are all tail.
  Step& launch(const SharedFunction& function, Grid grid);

  /// Adds to the tail of the latest step's arguments, which device code finds with `after`.
  template <class T>
  void append(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) % 8 == 0);
    for (const auto word : std::bit_cast<std::array<std::uint64_t, sizeof(T) / 8>>(value))
      words_.push_back(word);
  }

  /// Memory that is this kernel's until its last step ends.
  math::Address scratch(int64_t bytes, DataType type = DataType::float32);

  /// For a kernel whose blocks loop: a power of two that covers `count` blocks' worth of work, or as many as
  /// fill the GPU several times over.
  Grid blocks(int64_t count) const;
  /// Likewise, for a thread to each of `count` items, in blocks of the usual size.
  Grid blocks_for_threads(int64_t count) const { return blocks(divide_up(count, usual_threads)); }

  /// Makes the kernel follow the one before it and all others that keep their order, whatever they touch.
  void keep_order() { is_ordered_ = true; }
  /// Says that the kernel takes the run's next random draw.
  void draw() { draws_ = is_ordered_ = true; }
  /// For a kernel of one step.
  void declare(const NormedRow& row) { row_ = row; }

 private:
  friend class Kernel;

  void align();

  runtime::Binder& binder_;
  const Properties& properties_;
  std::pmr::vector<Step> steps_;
  std::pmr::vector<std::uint64_t> words_;  // The arguments.
  bool uses_scratch_ = false;
  bool is_ordered_ = false;
  bool draws_ = false;
  NormedRow row_;
};

class Kernel;

/// What any of this device's own kernels binds to.
struct Work {
  const Kernel* kernel = nullptr;
  const void* parameters = nullptr;
  math::Array<Step> steps;
  math::Array<std::byte> arguments;
  Digest digest;  ///< Of those.
  NormedRow row;
  bool uses_scratch = false;
  bool is_ordered = false;
  bool draws = false;
};

/// Null for a kernel that calls the application.
const Work* work_of(const runtime::BoundKernel& bound);

/// A kernel's place among neighbours that may be launched as one: see bundles.hpp.
struct Membership {
  SharedFunction bundle;  ///< Null if it has none.
  int first = 0;          ///< The number of the first of those launches in their region.
  int body = 0;
  int strand = 0;  ///< Members of different strands are independent.
};

class Kernel : public runtime::Kernel {
 public:
  explicit Kernel(const Device& device) : properties_(device.properties()) {}

  runtime::BoundKernel bind(const void* parameters, runtime::Binder& binder) const final;
  std::string describe(const void* args, runtime::Stream& stream) const final;

  /// Asked for shapes that keep returning, if the launch touches only weights and the workspace.
  virtual std::optional<Challenge> challenge(const void* parameters) const = 0;
  /// Null unless it can be part of a bundle.
  virtual const Function* body() const = 0;

  Membership membership;

 private:
  virtual void add_steps(const void* parameters, Steps& steps) const = 0;
  virtual std::string details(const void* parameters, runtime::Stream& stream) const = 0;

  const Properties& properties_;
};

/// A kernel made of `K`, which has these members:
///
///     using Parameters = math::Softmax;
///     K(const Parameters&, Device&);                    // Asks for every function that any shape may need.
///     void bind(const Parameters&, Steps&) const;       // Once per shape.
///     std::string describe(const Parameters&, runtime::Stream&) const;  // Optional: more for the trace.
///     std::optional<Challenge> challenge(const Parameters&) const;      // Optional: see contests.hpp.
///     SharedFunction body() const;                      // Optional: see bundles.hpp.
///
/// The constructor sees each address's type, and whether it is absent. See also `runtime::KernelRegistry`.
template <class K>
class KernelOf final : public Kernel {
 public:
  KernelOf(const void* parameters, Device& device) : Kernel(device), kernel_(typed(parameters), device) {}

 private:
  using Parameters = typename K::Parameters;

  static const Parameters& typed(const void* parameters) {
    return *static_cast<const Parameters*>(parameters);
  }

  void add_steps(const void* parameters, Steps& steps) const override {
    kernel_.bind(typed(parameters), steps);
  }

  std::string details([[maybe_unused]] const void* parameters,
                      [[maybe_unused]] runtime::Stream& stream) const override {
    if constexpr (requires { &K::describe; }) return kernel_.describe(typed(parameters), stream) + " ";
    return "";
  }

  std::optional<Challenge> challenge([[maybe_unused]] const void* parameters) const override {
    if constexpr (requires { &K::challenge; }) return kernel_.challenge(typed(parameters));
    return std::nullopt;
  }

  const Function* body() const override {
    if constexpr (requires { &K::body; }) return kernel_.body().get();
    return nullptr;
  }

  K kernel_;
};

template <class K>
void add_kernel(runtime::KernelRegistry& registry, Device& device) {
  registry.add(K::Parameters::name, [&device](const void* parameters) {
    return std::make_unique<KernelOf<K>>(parameters, device);
  });
}

}  // namespace supple::cuda
