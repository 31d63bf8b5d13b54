#pragma once

#include "backend/cuda/kernels/activation.h"

// Sums over a batch's pixels are taken in a fixed order, without atomics: by each thread, then by
// each block into a row of partial sums, then over the rows by a second kernel.
namespace rectifier::backend::cuda {

/// Two tables of `rows` x `channels` in a job's scratch memory, for the two kinds of Sums.
struct PartialSums {
  float* table = nullptr;
  int rows = 0;
  int channels = 0;

  /// One more row holds each channel's sum, on the way to a shared slope's.
  static size_t bytes(int rows, int channels) { return sizeof(float) * (2 * rows + 1) * channels; }

  RECTIFIER_INLINE float* row(int part, int index) const {
    return table + int64_t{part * rows + index} * channels;
  }

  /// Leaves a thread's sums in `shared`, which is [lines][2][width].
  template <int N>
  RECTIFIER_INLINE static void deposit(const Sums<N>& sums, float* shared, int width, int line,
                                       int column) {
    store(shared + 2 * line * width + column, sums.plain);
    store(shared + (2 * line + 1) * width + column, sums.weighted);
  }

  /// Adds up the deposits for entry `entry` of 2 x `width`, as channel `first` + its column.
  RECTIFIER_INLINE void collect(const float* shared, int width, int lines, int entry, int index,
                                int first, int end) const {
    const int part = entry < width ? 0 : 1;
    const int channel = first + entry - part * width;
    if (channel >= end) return;
    float sum = 0;
    for (int line = 0; line < lines; ++line) sum += shared[2 * line * width + entry];
    row(part, index)[channel] = sum;
  }
};

inline bool has_sums(const TailBackward& operation) {
  return operation.bias_gradient != no_tensor || operation.slope_gradient != no_tensor;
}

/// Adds up the rows of a table whose columns are a multiple of 4.
void sum_rows(const Queue& queue, const float* table, int rows, int columns, float* sums);

/// Writes the operation's bias and slope gradients.
void finish_sums(const Queue& queue, const PartialSums& partial, const TailBackward& operation,
                 const Frame& frame);

}  // namespace rectifier::backend::cuda
