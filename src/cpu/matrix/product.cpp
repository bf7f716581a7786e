#include "cpu/matrix/product.hpp"

#include "cpu/matrix/strips.hpp"

namespace supple::cpu {

void multiply(const Tiles& tiles, const Left& a, std::span<const Panel> panels, const PanelRange& range,
              Output output, int64_t first_row) {
  for_each_strip(tiles, a, panels, range, output, first_row,
                 [&](const Strip& strip, int64_t /*index*/) { tiles.multiply(strip); });
}

bool suits_in_place(const Tiles& tiles, const StridedMatrix& b, int64_t rows, int64_t columns,
                    int64_t depth) {
  if (b.row_stride == 1) return rows <= 2 || tiles.is_narrow(columns, depth);
  return b.column_stride == 1 && rows <= 2 * tile_rows && tiles.padded(columns) == columns;
}

}  // namespace supple::cpu
