#pragma once

// A program while it is being lowered: its sizes are still symbolic, and its buffers have no place yet.

#include <deque>
#include <new>

#include "ir/graph.hpp"
#include "lower/layout.hpp"
#include "runtime/program.hpp"

namespace supple::lower {

/// The memory behind one value and its views. It is a constant, or has a slot, or else lies in the workspace.
struct Buffer {
  Dim bytes;
  std::shared_ptr<Weight> weight;
  runtime::SlotId slot = runtime::no_base;
  int region = -1;  ///< That writes it; none if its slot is filled from outside.
  const ir::Graph* graph = nullptr;
};

/// A kernel's parameters, some of whose fields are filled in for each plan. The setters take references into
/// the parameters or their arrays.
class DraftLaunch {
 public:
  struct Piece {
    std::vector<int64_t> words;
    const void* pointer = nullptr;  ///< The field that points here; null for the parameters themselves.
  };
  struct Size {
    const int64_t* field;
    Dim value;
  };
  struct Place {
    const math::Address* field;
    Layout layout;
    bool written;
  };

  /// Starts the parameters. Nothing is launched if the output has no `elements`.
  template <class Parameters>
  Parameters& start(Dim output_elements) {
    name = Parameters::name;
    elements = output_elements;
    return *add_piece<Parameters>(1, nullptr);
  }

  template <class T>
  std::span<T> resize(math::Array<T>& field, std::size_t size) {
    field.size = static_cast<int64_t>(size);
    return {size == 0 ? nullptr : add_piece<T>(size, static_cast<const void*>(&field.data)), size};
  }

  void set(int64_t& field, Dim value) {
    field = value.constant().value_or(math::unknown);
    if (!value.is_constant()) sizes.push_back({&field, value});
  }

  void set(math::Array<int64_t>& field, std::span<const Dim> values) {
    for (std::size_t i = 0; int64_t & element : resize(field, values.size())) set(element, values[i++]);
  }

  void read(math::Address& field, const Layout& layout) { place(field, layout, false); }
  void write(math::Address& field, const Layout& layout) { place(field, layout, true); }

  void read(math::Operand& field, const Layout& layout, const Shape& strides) {
    read(field.address, layout);
    set(field.strides, strides);
  }

  void write(math::Operand& field, const Layout& layout, const Shape& strides) {
    write(field.address, layout);
    set(field.strides, strides);
  }

  const char* name = nullptr;
  ir::Origins origins;
  Dim elements;
  Dim effort;  ///< Operations for each element.
  bool replayable = true;
  bool is_sparse = false;
  bool is_on_host = false;
  int late_outputs = 0;
  std::vector<Piece> pieces;
  std::vector<Size> sizes;
  std::vector<Place> places;
  std::vector<int> packed;  ///< The buffers of constants that the kernel takes as `math::ConstantView`.

 private:
  template <class T>
  T* add_piece(std::size_t count, const void* pointer) {
    static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= alignof(int64_t));
    pieces.push_back({std::vector<int64_t>((count * sizeof(T) + 7) / 8), pointer});
    auto* first = reinterpret_cast<T*>(pieces.back().words.data());
    for (std::size_t i = 0; i < count; ++i) new (first + i) T{};
    return std::launder(first);
  }

  void place(math::Address& field, const Layout& layout, bool written) {
    places.push_back({&field, layout, written});
  }
};

struct DraftRegion {
  struct Label {
    runtime::SlotId slot;
    DataType type;
    Shape sizes;
  };
  std::vector<const ir::Node*> requirements;
  std::deque<DraftLaunch> launches;
  std::vector<int> buffers;  ///< Those that it writes.
  std::vector<Label> labels;
};

struct Draft {
  std::vector<Buffer> buffers;
  std::deque<DraftRegion> regions;
  std::vector<bool> used_symbols;
  runtime::Program& program;

  runtime::SlotId add_slot(runtime::BaseKind kind = runtime::BaseKind::pool) {
    program.bases.push_back(kind);
    return static_cast<runtime::SlotId>(program.bases.size()) - 1;
  }
};

/// Places the buffers, compiles the sizes and prepares the kernels, which fills in the program's regions.
void assemble(Draft& draft, runtime::Device& device);

/// The first few, for messages.
std::string join(const ir::Origins& origins);

}  // namespace supple::lower
