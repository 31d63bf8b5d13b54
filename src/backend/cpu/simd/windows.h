#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/simd/isa.h"
#include "backend/cpu/simd/rows.h"
#include "model/layers.h"

// Stages that look at neighbours, a row of pixels at a time: pooling and LRN.
namespace rectifier::backend::cpu {

/// Makes one row of a pool's output.
struct PoolRow {
  model::Pool pool;
  const float* const* inputs = nullptr;  ///< the rows under the windows
  int input_rows = 0;                    ///< fewer than the pool's size at the map's lower edge
  int input_width = 0;
  int64_t input_stride = 0;  ///< between pixels; whole vectors can be read
  Rows output;
  uint8_t* winners = nullptr;  ///< laid out as the output; may be absent
  int output_width = 0;
  int channels = 0;
  int rows_above = 0;    ///< of the windows, that lie in the padding above `inputs`
  int counted_rows = 0;  ///< of the padding, that an average also divides by
};

/// Adds what one row of a pool's output passes back to one row of its input.
struct UnpoolRow {
  model::Pool pool;
  int window_row = 0;     ///< of the input row within these windows
  int window_height = 0;  ///< that an average divides by
  Rows gradient;
  const uint8_t* winners = nullptr;  ///< absent for an average
  int output_width = 0;
  float* spread = nullptr;  ///< its pixels are `spread_stride` apart, in whole vectors
  int64_t spread_stride = 0;
  int input_width = 0;
  int channels = 0;
};

/// A row of pixels under LRN. Pixels are `stride` apart, in whole vectors.
struct LrnRow {
  model::Lrn lrn;

  int channels = 0;
  int64_t stride = 0;
  /// Two buffers that hold each group of channels of each pixel, `group_stride` apart, with at
  /// least lrn.size / 2 zeros before and after it. The zeros are kept.
  float* work[2] = {};
  int64_t group_stride = 0;
};

/// The pixels in rows [top, bottom) and columns [left, right) of a map that is `width` wide.
struct Bin {
  Rows map;
  int width = 0;
  int channels = 0;
  int top = 0;
  int bottom = 0;
  int left = 0;
  int right = 0;
};

/// One row of a max pool's windows over a convolution's output, and that convolution's input.
struct WinningPatches {
  const float* gradient = nullptr;   ///< [window][filter]
  const uint8_t* winners = nullptr;  ///< likewise
  int windows = 0;
  int filters = 0;
  const float* band = nullptr;       ///< the input
  int64_t window_stride = 0;         ///< in the band
  const int64_t* places = nullptr;   ///< the offset in the band of each place in a window
  std::span<const int64_t> vectors;  ///< the offsets of the vectors that make up a patch
  float* sums = nullptr;             ///< [filter][vector][lane]
};

struct WindowRoutines {
  /// Adds to each filter's sums its winners' patches times their gradients.
  void (*add_winning_patches)(const WinningPatches& row);
  /// Each channel's first maximum and its row * width + column, written in whole vectors.
  void (*bin_maxima)(const Bin& bin, float* maxima, int32_t* places);
  void (*pool)(const PoolRow& row);
  void (*unpool)(const UnpoolRow& row);
  void (*lrn)(const LrnRow& row, int pixels, float* values);
  /// Turns the gradient at LRN's output into that at its input, `values`.
  void (*lrn_gradient)(const LrnRow& row, int pixels, const float* values, float* gradient);
};

WindowRoutines window_routines(Isa isa);

}  // namespace rectifier::backend::cpu
