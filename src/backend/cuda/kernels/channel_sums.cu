#include "backend/cuda/kernels/channel_sums.h"

namespace rectifier::backend::cuda {
namespace {

/// Sums the columns of up to two tables. A block takes 8 columns, which is one memory sector.
struct SumRows {
  static constexpr int width = 8;
  static constexpr int lines = block_threads / width;

  const float* tables[2];
  float* sums[2];
  int rows;
  int columns;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    if (sums[block.y] == nullptr) return;
    auto* shared = static_cast<float*>(block.shared);
    block.each([&](int thread) {
      const int column = least(block.x * width + thread % width, columns - 1);
      const float* table = tables[block.y] + column;
      float sum = 0;
      RECTIFIER_UNROLL_8
      for (int row = thread / width; row < rows; row += lines) sum += table[int64_t{row} * columns];
      shared[thread] = sum;
    });
    block.share(least(width, columns - block.x * width), [&](int column) {
      float sum = 0;
      for (int line = 0; line < lines; ++line) sum += shared[line * width + column];
      sums[block.y][block.x * width + column] = sum;
    });
  }

  void enqueue(const Queue& queue) const {
    const int parts = sums[1] == nullptr ? 1 : 2;
    launch(queue, {divide_up(columns, width), parts, block_threads * sizeof(float)}, *this);
  }
};

/// The same for a table that is wide enough to give each thread four whole columns.
struct SumWideRows {
  const float* table;
  float* sums;
  int rows;
  int columns;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    block.each([&](int thread) {
      const int64_t column = block.item(thread) * 4;
      if (column >= columns) return;
      Floats<4> sum = all<4>(0);
      RECTIFIER_UNROLL_8
      for (int64_t row = 0; row < rows; ++row) {
        const Floats<4> part = load<4>(table + row * columns + column);
        for (int i = 0; i < 4; ++i) sum[i] += part[i];
      }
      store(sums + column, sum);
    });
  }
};

}  // namespace

void sum_rows(const Queue& queue, const float* table, int rows, int columns, float* sums) {
  if (columns < 1 << 15)
    return SumRows{{table, nullptr}, {sums, nullptr}, rows, columns}.enqueue(queue);
  launch(queue, grid_for_items(columns / 4), SumWideRows{table, sums, rows, columns});
}

void finish_sums(const Queue& queue, const PartialSums& partial, const TailBackward& operation,
                 const Frame& frame) {
  if (!has_sums(operation)) return;
  auto* slopes = frame.at<float>(operation.slope_gradient);
  const bool shared = slopes != nullptr && operation.tail.activation.shared;
  float* by_channel = shared ? partial.row(2, 0) : slopes;
  SumRows{{partial.row(0, 0), partial.row(1, 0)},
          {frame.at<float>(operation.bias_gradient), by_channel},
          partial.rows,
          partial.channels}
      .enqueue(queue);
  if (shared) SumRows{{by_channel, nullptr}, {slopes, nullptr}, partial.channels, 1}.enqueue(queue);
}

}  // namespace rectifier::backend::cuda
