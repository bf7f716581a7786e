#pragma once

// The order in which one thread goes through its panels and their depth.

#include "cpu/matrix/product.hpp"

namespace supple::cpu {

/// The depth of a product, cut into passes: each is a few whole segments, or part of one.
class Passes {
 public:
  Passes(const Left& a, int64_t limit) : a_(a), segments_{a.segments, a.segments}, depths_{a.depth, a.depth} {
    if (a.segments * a.depth <= limit) return;
    segments_ = Pieces::up_to(std::max<int64_t>(limit / a.depth, 1), a.segments);
    depths_ = Pieces::up_to(limit, a.depth, 16);
  }

  int64_t count() const { return segments_.count * depths_.count; }

  struct Pass {
    Left a;
    int64_t a_offset = 0;
    int64_t b_row = 0;  ///< What `a.meets` counts from.

    int64_t first_b_row() const { return b_row + a.row_met_by(0); }
  };

  Pass operator[](int64_t index) const {
    if (count() == 1) return {a_};
    const Range segments = segments_[index / depths_.count];
    const Range depth = depths_[index % depths_.count];
    Pass pass{a_, depth.begin, depth.begin};
    pass.a.depth = depth.size();
    pass.a.segments = segments.size();
    if (a_.table != nullptr) pass.a.table += segments.begin * a_.rows;
    if (a_.meets != nullptr) {
      pass.a.meets += segments.begin;
    } else {
      pass.b_row += segments.begin * a_.depth;
    }
    return pass;
  }

 private:
  const Left& a_;
  Pieces segments_;
  Pieces depths_;
};

inline int64_t longest_pass(const Tiles& tiles, const Left& a, std::span<const Panel> panels) {
  // Panels that lie side by side in a wide matrix are read a few rows at a time, and so in memory's order.
  if (panels.size() > 1 && panels[0].matrix.row_stride > 2 * tiles.panel_columns) return 32;
  return a.rows > tile_rows ? depth_per_pass : max_size;
}

inline void prefetch_during(Strip& strip, const Panel& panel, const Passes::Pass& pass) {
  strip.upcoming = panel.matrix.from(pass.first_b_row(), 0).data;
  strip.upcoming_bytes = pass.a.segments * pass.a.depth * panel.matrix.row_stride * panel.matrix.width();
}

/// Does what `multiply` says, through `multiply_strip(strip, index of its panel)`.
template <class MultiplyStrip>
void for_each_strip(const Tiles& tiles, const Left& a, std::span<const Panel> panels, const PanelRange& range,
                    Output& output, int64_t first_row, const MultiplyStrip& multiply_strip) {
  const Passes passes(a, longest_pass(tiles, a, panels.subspan(range.begin, range.size())));
  for (int64_t number = 0; number < passes.count(); ++number) {
    const Passes::Pass pass = passes[number];
    const bool is_last = number + 1 == passes.count();
    for (int64_t index = range.begin; index < range.end; ++index) {
      const Panel& panel = panels[index];
      // In one pass, each panel is finished before the next starts.
      output.start_block(first_row, panel.column, passes.count() > 1 ? (index - range.begin) * a.rows : 0);
      const Rows<float> c = output.target.from(first_row, panel.column);
      Strip strip{.a = pass.a,
                  .a_offset = pass.a_offset + panel.a_offset,
                  .b = panel.matrix.from(pass.b_row, 0),
                  .columns = panel.columns,
                  .start = number > 0 ? Rows<const float>{c.data, c.stride}
                                      : Rows<const float>{output.bias, 0}.from(0, panel.column),
                  .addend = is_last ? output.addend.from(first_row, panel.column) : Rows<const float>{},
                  .scale = is_last ? output.scale : 1,
                  .ending = is_last ? output.ending : Ending(),
                  .c = c,
                  .fetch = range.fetch};
      if (a.rows > tile_rows && tiles.prefetches) {
        if (index + 1 < range.end) {
          prefetch_during(strip, panels[index + 1], pass);
        } else if (!is_last) {
          prefetch_during(strip, panels[range.begin], passes[number + 1]);
        } else if (range.next) {
          prefetch_during(strip, panels[*range.next], passes[0]);
        } else if (range.beyond != nullptr) {
          prefetch_during(strip, panel, passes[0]);
          strip.upcoming = range.beyond;
        }
      }
      if (is_last && strip.b.type != DataType::float32 &&
          output.narrow_in_tile(tiles, strip, first_row, panel.column))
        continue;
      multiply_strip(strip, index);
      if (is_last) {
        output.run_tape({first_row, first_row + a.rows}, {panel.column, panel.column + panel.columns});
      }
    }
  }
}

}  // namespace supple::cpu
