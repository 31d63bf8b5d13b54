#pragma once

#include "backend/cuda/kernels/numbers.h"

// A max pool's gradient is gathered by cells: squares of Stride x Stride input pixels, which start
// where the windows do.
namespace rectifier::backend::cuda {

/// The cells of `side` x `side` pixels that cover a tail's input. Those of one pixel are the map's.
inline Shape cells_of(const Tail& tail, int side) {
  const int pad = side > 1 ? tail.pool->pad : 0;
  return {divide_up(tail.input.height + pad, side), divide_up(tail.input.width + pad, side),
          tail.input.channels};
}

/// The max-pooling windows that reach into a cell of Stride x Stride pixels: its own, and where
/// windows overlap, those above and to the left. One that does not exist has a zero gradient.
template <class Gradients, class Winners, int Size, int Stride>
struct Windows {
  static constexpr int side = Size > Stride ? 2 : 1;
  Gradients gradients[side * side] = {};
  Winners winners[side * side] = {};

  /// Calls `read(window, offset of its pixel)` for those that exist.
  template <class Read>
  RECTIFIER_INLINE static void find(const Shape& output, const Raster::Place& cell,
                                    const Read& read) {
    RECTIFIER_UNROLL
    for (int window = 0; window < side * side; ++window) {
      const int row = cell.row - window / side;
      const int column = cell.column - window % side;
      if (row >= 0 && row < output.height && column >= 0 && column < output.width) {
        read(window, offset_of(output, cell.image, row, column));
      }
    }
  }

  /// The gradient of the cell's pixel (y, x).
  template <int N>
  RECTIFIER_INLINE Floats<N> gather(int y, int x) const {
    Floats<N> sum;
    RECTIFIER_UNROLL
    for (int window = 0; window < side * side; ++window) {
      const int row = y + window / side * Stride;
      const int column = x + window % side * Stride;
      if (row >= Size || column >= Size) continue;
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) {
        const bool won = winners[window][i] == row * Size + column;
        if (window == 0) sum[i] = won ? gradients[window][i] : 0;
        if (window > 0 && won) sum[i] += gradients[window][i];
      }
    }
    return sum;
  }
};

/// Calls `visit(y, x, offset)` for the pixels of a cell that lie in the map.
template <int Side, class Visit>
RECTIFIER_INLINE void visit_pixels(const Shape& input, int pad, const Raster::Place& cell,
                                   const Visit& visit) {
  RECTIFIER_UNROLL
  for (int pixel = 0; pixel < Side * Side; ++pixel) {
    const int row = cell.row * Side + pixel / Side - pad;
    const int column = cell.column * Side + pixel % Side - pad;
    if (row >= 0 && row < input.height && column >= 0 && column < input.width) {
      visit(pixel / Side, pixel % Side, offset_of(input, cell.image, row, column));
    }
  }
}

}  // namespace rectifier::backend::cuda
