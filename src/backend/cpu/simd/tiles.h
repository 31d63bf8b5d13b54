#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/simd/products.h"

// Winograd's two-dimensional transforms, over many channels at once.
namespace rectifier::backend::cpu {

/// A square of pixels, of which only rows [top, bottom) and columns [left, right) exist; the others
/// count as zero. `pixels` starts at (top, left).
struct Patch {
  Rows pixels;
  int64_t row_pixels = 0;  ///< from one row to the next
  int top = 0;
  int bottom = 0;
  int left = 0;
  int right = 0;
  int64_t ahead_bytes = 0;  ///< how far on the patch to prefetch lies
};

/// Writes whole vectors of channels to out[point * point_stride + channel].
using Expand = void (*)(const Patch& patch, int channels, float* out, int64_t point_stride);
/// Writes each point's channels, at most max_tile_depth, as one int16 row of a left operand: the
/// first point's at `to`, and the others' `panel_stride` apart.
using ExpandRows = void (*)(const Patch& patch, int channels, Panel to, int64_t panel_stride);
/// Reads whole vectors of channels, at most max_slab, from in[point * point_stride + channel], and
/// writes them to out[(row * side + column) * pixel_stride + channel].
using Contract = void (*)(const float* in, int64_t point_stride, int channels, float* out,
                          int64_t pixel_stride);

/// A transform into operands whose columns are channels and whose depth counts patches. A column's
/// scale is known only once all its patches are, so the two dimensions are done apart.
struct ColumnTransform {
  int terms;  ///< the side of a patch
  /// Along one patch's rows, to out[(vector * side + column of points) * stride + row * lanes].
  void (*start)(const Patch& patch, int channels, float* out, int64_t stride);
  /// Down one column of points, for one vector of `depth` patches that follow each other. The
  /// points' operands are `panel_stride` apart.
  void (*finish)(const float* in, int depth, bool int16, Panel to, int64_t panel_stride);
};

/// F(outputs x outputs, taps x taps).
struct TileRoutines {
  int outputs;
  int taps;
  Expand input;                     ///< B^T d B, from side() x side()
  ExpandRows input_rows;            ///< the same
  ColumnTransform input_columns;    ///< the same
  ColumnTransform filter;           ///< G g G^T, from taps x taps
  ColumnTransform output_gradient;  ///< A dy A^T, from outputs x outputs
  Contract output;
  Contract filter_gradient;

  int side() const { return outputs + taps - 1; }
  int points() const { return side() * side(); }
};

constexpr int max_tile_side = 8;
constexpr int max_tile_depth = 2 * usual_depth;

std::vector<TileRoutines> tile_routines(Isa isa);

}  // namespace rectifier::backend::cpu
