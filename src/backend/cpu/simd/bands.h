#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/simd/products.h"

// Winograd's transforms down the columns of a band of rows. A row is any run of whole vectors.
namespace rectifier::backend::cpu {

/// One dimension's rounding errors grow slowly enough for more points than a tile has.
constexpr int band_points = 9;

/// F(outputs, taps).
struct BandRoutines {
  int outputs;
  int taps;
  /// B^T d, from band_points rows. Both have their rows `stride` apart.
  void (*input)(const float* in, float* out, int64_t stride, int64_t length);
  /// G g, from `taps` rows.
  void (*filter)(const float* in, float* out, int64_t stride, int64_t length);
  /// From in[pixel][point][max_slab] to out[row][pixel * pixel_stride + channel].
  void (*output)(const float* in, int pixels, int channels, float* const* out,
                 int64_t pixel_stride);
  /// Packs a row of an even number of vectors as int16, with one scale that suits every `window`
  /// elements in a row, and returns it. `to` may be `row`.
  float (*pack)(const float* row, int64_t length, int window, Word* to);
};

std::vector<BandRoutines> band_routines(Isa isa);

}  // namespace rectifier::backend::cpu
