#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/simd/isa.h"
#include "backend/cpu/simd/rows.h"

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
/// Reads whole vectors of channels from in[point * point_stride + channel], and writes them to
/// out[(row * side + column) * pixel_stride + channel].
using Contract = void (*)(const float* in, int64_t point_stride, int channels, float* out,
                          int64_t pixel_stride);

/// F(outputs x outputs, taps x taps).
struct TileRoutines {
  int outputs;
  int taps;
  Expand input;            ///< B^T d B, from side() x side()
  Expand filter;           ///< G g G^T, from taps x taps
  Expand output_gradient;  ///< A dy A^T, from outputs x outputs
  Contract output;
  Contract filter_gradient;

  int side() const { return outputs + taps - 1; }
  int points() const { return side() * side(); }
};

constexpr int max_tile_side = 8;

std::vector<TileRoutines> tile_routines(Isa isa);

}  // namespace rectifier::backend::cpu
