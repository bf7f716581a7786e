#include "cpu/matrix/panels.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/conversion.hpp"
#include "cpu/matrix/arena.hpp"
#include "cpu/matrix/schedule.hpp"
#include "cpu/parallel.hpp"
#include "math/elements.hpp"
#include "runtime/constant_views.hpp"

namespace supple::cpu {
namespace {

template <class From, class To = From>
void copy_elements(StridedMatrix source, int64_t rows, int64_t columns, StridedMatrix target) {
  // In bands, whose cache lines stay at hand whichever way each side runs.
  constexpr int64_t side = 16;
  for (int64_t first = 0; first < rows; first += side) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = first; row < std::min(first + side, rows); ++row) {
        From element;
        std::memcpy(&element, source.from(row, column).data, sizeof element);
        const To converted = math::convert<To>(element);
        std::memcpy(const_cast<std::byte*>(target.from(row, column).data), &converted, sizeof converted);
      }
    }
  }
}

/// The target has the source's type, or float32.
void copy_elements(StridedMatrix source, int64_t rows, int64_t columns, StridedMatrix target) {
  if (source.type == target.type) {
    return source.width() == 4 ? copy_elements<std::uint32_t>(source, rows, columns, target)
                               : copy_elements<std::uint16_t>(source, rows, columns, target);
  }
  source.type == DataType::float16 ? copy_elements<Float16, float>(source, rows, columns, target)
                                   : copy_elements<BFloat16, float>(source, rows, columns, target);
}

/// Whether each of the floats, which may be unaligned, comes back from `type` with the same bits.
bool survive_as(DataType type, const std::byte* floats, int64_t count, ThreadPool& pool) {
  constexpr int64_t piece = 2048;
  const Conversion narrow(DataType::float32, type);
  const Conversion widen(type, DataType::float32);
  std::atomic<bool> survive = true;
  const auto check = [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * piece; first < std::min(end * piece, count) && survive; first += piece) {
      const int64_t size = std::min(piece, count - first);
      float wide[piece];
      std::uint16_t halves[piece];
      std::memcpy(wide, floats + first * sizeof(float), size * sizeof(float));
      narrow(wide, halves, size);
      widen(halves, wide, size);
      if (std::memcmp(wide, floats + first * sizeof(float), size * sizeof(float)) != 0) survive = false;
    }
  };
  check(0, 1);  // Most weights fail at once.
  if (survive) parallel_for(pool, divide_up(count, piece), 0.5 * static_cast<double>(count), check);
  return survive;
}

/// Keeps its own copy of the view's axes, since it outlives them.
auto unpacker(const math::ConstantView& view, int64_t groups, DataType type, const Tiles& tiles) {
  return [sizes = std::vector(view.sizes.begin(), view.sizes.end()),
          strides = std::vector(view.strides.begin(), view.strides.end()), groups,
          types = PanelLayout::Types{view.type, type}, &tiles](const std::byte* packed, std::byte* original) {
    PanelLayout(tiles, {sizes.data(), std::ssize(sizes)}, {strides.data(), std::ssize(strides)}, groups,
                types)
        .unpack(packed, original);
  };
}

}  // namespace

PanelLayout::PanelLayout(const Tiles& tiles, math::Array<int64_t> sizes, math::Array<int64_t> strides,
                         int64_t groups, Types types)
    : tiles_(&tiles),
      sizes_(sizes),
      strides_(strides),
      groups_(groups),
      taps_(std::accumulate(sizes.begin() + 2, sizes.end(), int64_t{1}, std::multiplies())),
      group_columns_(sizes[0] / groups),
      panels_per_group_(divide_up(group_columns_, tiles.panel_columns)),
      is_narrow_(tiles.is_narrow(group_columns_, taps_ * sizes[1]) && group_columns_ <= sizes[1]),
      types_{types.source, is_narrow_ ? types.source : types.packed} {}

Panel PanelLayout::panel(int64_t index, const std::byte* packed) const {
  const int64_t group = index / panels_per_group_;
  const int64_t column = index % panels_per_group_ * tiles_->panel_columns;
  const int64_t columns = std::min(tiles_->panel_columns, group_columns_ - column);
  const int64_t depth = taps_ * sizes_[1];
  const std::byte* start = packed + (group * group_elements() + column * depth) * size_of(types_.packed);
  return {.matrix = {start, is_narrow_ ? 1 : tiles_->padded(columns), is_narrow_ ? depth : 1, types_.packed},
          .column = group * group_columns_ + column,
          .columns = columns,
          .a_offset = group * sizes_[1]};
}

StridedMatrix PanelLayout::matrix_of_tap(const std::byte* source, int64_t tap) const {
  const int64_t offset = offset_of(tap, {sizes_.data + 2, sizes_.size - 2}, strides_.data + 2);
  return {source + offset * size_of(types_.source), strides_[1], strides_[0], types_.source};
}

void PanelLayout::pack_block(const StridedMatrix& from, int64_t rows, int64_t columns,
                             const StridedMatrix& to) const {
  if (is_narrow_) return copy_elements(from, rows, columns, to);
  if (to.type == DataType::float32)
    return tiles_->pack(from, rows, columns, const_cast<float*>(to.elements()));
  const Conversion narrow(DataType::float32, to.type);
  constexpr int64_t rows_at_once = 32;
  alignas(memory_alignment) float wide[rows_at_once * max_panel_columns];
  for (int64_t row = 0; row < rows; row += rows_at_once) {
    const int64_t count = std::min(rows_at_once, rows - row);
    tiles_->pack(from.from(row, 0), count, columns, wide);
    narrow(wide, const_cast<std::byte*>(to.from(row, 0).data), count * to.row_stride);
  }
}

void PanelLayout::pack(const std::byte* source, std::byte* packed, ThreadPool& pool) const {
  // A task takes a few rows of several panels at a time, so that it reads long runs of either kind of source.
  const bool by_rows = strides_[0] == 1;
  const Pieces tasks = Pieces::up_to(by_rows ? 8 : 1, panel_count());
  const Pieces depths = Pieces::up_to(by_rows ? 16 : taps_ > 1 ? 32 : max_size, sizes_[1]);
  const bool parallel = size_in_bytes() >= 256 << 10;
  run_tasks(pool, parallel, tasks.count, [&](int64_t task, int /*thread*/) {
    for (int64_t piece = 0; piece < depths.count; ++piece) {
      const Range depth = depths[piece];
      for (int64_t index = tasks[task].begin; index < tasks[task].end; ++index) {
        const Panel target = panel(index, packed);
        for (int64_t tap = 0; tap < taps_; ++tap) {
          const StridedMatrix from = matrix_of_tap(source, tap).from(depth.begin, target.column);
          pack_block(from, depth.size(), target.columns,
                     target.matrix.from(tap * sizes_[1] + depth.begin, 0));
        }
      }
    }
  });
}

void PanelLayout::unpack(const std::byte* packed, std::byte* original) const {
  for (int64_t index = 0; index < panel_count(); ++index) {
    const Panel source = panel(index, packed);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      copy_elements(source.matrix.from(tap * sizes_[1], 0), sizes_[1], source.columns,
                    matrix_of_tap(original, tap).from(0, source.column));
    }
  }
}

ScratchPanels::ScratchPanels(const PanelLayout& layout, runtime::Binder& binder)
    : layout_(layout),
      panels_(binder.scratch(layout.panel_count() * int64_t{sizeof(Panel)})),
      packed_(binder.scratch(layout.size_in_bytes())) {}

const ScratchPanels* ScratchPanels::plan(const PanelLayout& layout, runtime::Binder& binder) {
  return new (binder.table<ScratchPanels>(1)) ScratchPanels(layout, binder);
}

std::span<const Panel> ScratchPanels::pack(math::Address source, Stream& stream) const {
  auto* packed = stream.resolve<std::byte>(packed_);
  layout_.pack(stream.resolve<const std::byte>(source), packed, stream.pool());
  Panel* panels = stream.resolve<Panel>(panels_);
  const int64_t count = layout_.panel_count();
  for (int64_t index = 0; index < count; ++index) panels[index] = layout_.panel(index, packed);
  return {panels, panels + count};
}

void PackedWeights::append(const math::ConstantView& view, int64_t groups, DataType type, const Tiles& tiles,
                           Device& device) {
  if (type == bfloat16_pairs) {
    pairs_.append(view, groups, view.type, tiles, device);
    for (const WordPanel& panel : pairs_.panels().subspan(panels_.size())) {
      const int64_t group = groups == 1 ? 0 : panel.column / (view.sizes[0] / groups);
      panels_.push_back({{panel.words, tiles.padded(panel.columns), 1, type},
                         panel.column,
                         panel.columns,
                         group * view.sizes[1] / 2});
    }
    return;
  }
  const PanelLayout layout(tiles, view.sizes, view.strides, groups, {view.type, type});
  const auto pack = [&](const std::byte* original) {
    const Memory memory = allocate_for_weights(device, layout.size_in_bytes());
    layout.pack(original + view.offset * size_of(view.type), memory.get(), device.pool());
    Weight::Packed form{memory};
    if (!layout.widens() && runtime::covers_weight(view)) form.unpack = unpacker(view, groups, type, tiles);
    return form;
  };
  const std::string key = key_of(fmt::format("{} groups of {} panels", groups, name_of(type)), view, tiles);
  const std::byte* packed = memory_.emplace_back(view.weight->packed(key, pack)).get();

  const int64_t first_column = panels_.empty() ? 0 : panels_.back().column + panels_.back().columns;
  for (int64_t index = 0; index < layout.panel_count(); ++index) {
    panels_.push_back(layout.panel(index, packed));
    panels_.back().column += first_column;
  }
}

DataType narrowest_type(Weight& weight, DataType type, Device& device) {
  if (type != DataType::float32) return type;
  const auto find = [&](const std::byte* original) {
    const auto fits = [&](DataType half) {
      return survive_as(half, original, weight.size_in_bytes() / size_of(type), device.pool());
    };
    const Memory answer = device.allocate(sizeof type);
    new (answer.get()) DataType(fits(DataType::bfloat16)  ? DataType::bfloat16
                                : fits(DataType::float16) ? DataType::float16
                                                          : type);
    return Weight::Packed{answer};
  };
  // The weight remembers the answer, which its other kernels need after its bytes have gone.
  return *reinterpret_cast<const DataType*>(weight.packed("narrowest type", find).get());
}

std::string key_of(std::string_view form, const math::ConstantView& view, const Tiles& tiles) {
  return fmt::format("{}, {} by {} wide, from {} at {} sizes {} strides {}", form, tiles.panel_columns,
                     tiles.lanes, name_of(view.type), view.offset, fmt::join(view.sizes, ","),
                     fmt::join(view.strides, ","));
}

}  // namespace supple::cpu
