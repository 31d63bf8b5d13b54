#pragma once

#include <cstdint>

#include "backend/cpu/machine.h"

namespace rectifier::backend::cpu {

/// Packed operands of one size (simd/products.h), one after the other, each followed by its scales.
class Panels {
 public:
  /// For pack_rows(): the depth is contiguous.
  static Panels of_rows(const ProductRoutines& products, int rows, int depth) {
    const int64_t words = products.row_words(depth);
    return {rows * words, rows, words, 1};
  }
  /// For pack_columns(): the columns are contiguous.
  static Panels of_columns(const ProductRoutines& products, int columns, int depth) {
    const int64_t width = round_up(columns, products.lanes);
    return {products.steps(depth) * width, width, 1, width};
  }

  int64_t floats() const { return floats_; }
  int64_t bytes() const { return floats_ * int64_t{sizeof(float)}; }

  /// Panel number `panel` of those at `memory`, from its row or column `index` on.
  Panel at(float* memory, int64_t panel, int64_t index = 0) const {
    float* start = memory + panel * floats_;
    return {start + index * index_stride_, start + words_ + index, index_stride_, step_stride_};
  }

 private:
  Panels(int64_t words, int64_t scales, int64_t index_stride, int64_t step_stride)
      : words_(round_up(words, line_floats)),
        floats_(spread_stride(words_ + scales)),
        index_stride_(index_stride),
        step_stride_(step_stride) {}

  int64_t words_;
  int64_t floats_;
  int64_t index_stride_;
  int64_t step_stride_;
};

/// The rows of a left operand that are packed together. It is a multiple of every vector's lanes
/// and of the row group, and keeps a panel in L1 beside the right operand's.
constexpr int left_panel_rows = 48;

}  // namespace rectifier::backend::cpu
