#pragma once

#include <array>
#include <cstdint>

#include "backend/cuda/kernels/numbers.h"
#include "backend/product_pass.h"

// A convolution and its two gradients as matrix products whose left operand, the windows of a map,
// is gathered by the tensor copy engine:
//
//   pass             rows (M)             columns (N)       summed (K)           windows of
//   forward          pixels               output channels   taps x channels      the input
//   input gradient   pixels               input channels    taps x channels      the gradient
//   weight gradient  taps x channels      output channels   pixels               the input
//
// Gathering is the bound where a layer has few columns. So the first two passes can also *slide*:
// they gather one tap of each row of a window, and find the taps beside it by starting one pixel
// further on in shared memory. The positions then run over a whole padded row of the map, and the
// results of those at which a window does not fit are dropped.
namespace rectifier::backend::cuda::hopper {

/// The bf16 numbers in a 128-byte row of shared memory. It is the depth of a round, and the rows
/// that one instruction multiplies.
constexpr int unit = 64;

struct Tile {
  int rows;
  int columns;
};

constexpr std::array<Tile, 7> tiles{
    {{128, 256}, {128, 192}, {256, 128}, {128, 128}, {256, 96}, {256, 64}, {256, 48}}};

constexpr int row_bytes = unit * sizeof(Bf16);
constexpr int unit_bytes = unit * row_bytes;
constexpr int block_shared_bytes = 227 << 10;
constexpr int barrier_bytes = 512;
constexpr int most_stages = 16;

/// What a round's right operand takes in shared memory. Only the forward pass has a row for each
/// column; the others have boxes of 64 columns, with a row for each term of the sum.
RECTIFIER_PORTABLE constexpr int box_slot_bytes(Pass pass, Tile tile) {
  return pass == Pass::forward ? tile.columns * row_bytes
                               : divide_up(tile.columns, unit) * unit_bytes;
}

/// A row of a finished tile is an odd number of 16-byte pieces, so that eight rows fall in
/// different banks.
RECTIFIER_PORTABLE constexpr int finished_row_bytes(Tile tile) {
  return (tile.columns + 8) * sizeof(Bf16);
}

/// What is left of a block's shared memory for operands.
RECTIFIER_PORTABLE constexpr int ring_bytes(Pass pass, Tile tile) {
  return block_shared_bytes - barrier_bytes -
         (pass == Pass::weight_gradient ? 0 : tile.rows * finished_row_bytes(tile));
}

/// The operands in shared memory: slots for windows, then slots for boxes. Rounds take `stages`
/// pairs of barriers in turn, and a slot is free once the round `stages` before has ended.
struct Ring {
  int stages;
  int window_slot_bytes;
  int window_bytes;  ///< of all slots
  int box_bytes;
  bool keeps_boxes;  ///< each round has a slot of its own, so a block fetches its weights once
};

/// A tensor of four axes, innermost first. The strides, in elements, are those of the last three.
struct Axes {
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 3> strides;
};

struct WindowShape {
  int height;
  int width;
  int stride;
  int pad;
  /// The corner visits every pixel of a row and of the padding before it. That padding is then also
  /// the one after the row above.
  bool slides = false;
};

/// The places of the windows in the order in which they are gathered, and where their results go.
struct Positions {
  Raster raster;
  int count;
  int fitting_columns;  ///< those in a row that have a result
  int image_pitch;      ///< in the result's pixels
  int row_pitch;
  int column_pitch;

  /// -1 for a position that has no result.
  RECTIFIER_INLINE int result_pixel(int position) const {
    const auto [image, row, column] = raster.place(position);
    const int pixel = image * image_pitch + row * row_pitch + column * column_pitch;
    return position < count && column < fitting_columns ? pixel : -1;
  }
};

}  // namespace rectifier::backend::cuda::hopper
