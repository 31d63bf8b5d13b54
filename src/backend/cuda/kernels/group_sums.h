#pragma once

#include "backend/cuda/kernels/walk.h"

namespace rectifier::backend::cuda {

/// Adds up each group's rows of partial sums. It gives them to `finish.group(group, channel,
/// sums)`, and the total of what that returns to `finish.channel(channel, total)`.
template <class Finish>
struct GroupSums {
  static constexpr int width = 8;  ///< a block's channels: one memory sector
  static constexpr int lines = block_threads / width;
  using Pair = Floats<2>;

  struct Shared {
    Pair by_line[lines][width];
    Pair by_group[lines][width];
    Pair total[width];
  };

  PartialSums partial;
  int groups;
  Finish finish;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    Shared& shared = *static_cast<Shared*>(block.shared);
    const int columns = least(width, partial.channels - block.x * width);
    const int team = lines / least(groups, lines);  // the lines that share a group
    for (int first = 0; first < groups; first += lines / team) {
      const int count = least(lines / team, groups - first);
      each_entry(block, count * team, columns, [&](int line, int column, int channel) {
        shared.by_line[line][column] = sum_of_rows(first + line / team, line % team, team, channel);
      });
      each_entry(block, count, columns, [&](int slot, int column, int channel) {
        const Pair sums = sum_of_lines(shared.by_line + slot * team, team, column);
        shared.by_group[slot][column] = finish.group(first + slot, channel, sums);
      });
      each_entry(block, 1, columns, [&](int /*line*/, int column, int channel) {
        const Pair sums = sum_of_lines(shared.by_group, count, column);
        shared.total[column] = first == 0 ? sums : shared.total[column] + sums;
        if (first + count == groups) finish.channel(channel, shared.total[column]);
      });
    }
  }

  template <class Work>
  RECTIFIER_INLINE static void each_entry(const Block& block, int rows, int columns,
                                          const Work& work) {
    block.each([&](int thread) {
      const int column = thread % width;
      if (thread / width >= rows || column >= columns) return;
      work(thread / width, column, block.x * width + column);
    });
  }

  RECTIFIER_INLINE Pair sum_of_rows(int group, int first, int step, int channel) const {
    const int rows = partial.rows / groups;
    Pair sums = all<2>(0);
    RECTIFIER_UNROLL_8
    for (int row = group * rows + first; row < (group + 1) * rows; row += step) {
      sums = sums + Pair{{partial.row(0, row)[channel], partial.row(1, row)[channel]}};
    }
    return sums;
  }

  RECTIFIER_INLINE static Pair sum_of_lines(const Pair (*table)[width], int count, int column) {
    Pair sums = all<2>(0);
    for (int line = 0; line < count; ++line) sums = sums + table[line][column];
    return sums;
  }

  void enqueue(const Queue& queue) const {
    launch(queue, {divide_up(partial.channels, width), 1, sizeof(Shared)}, *this);
  }
};

}  // namespace rectifier::backend::cuda
