#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/cpu/simd/rows.h"

namespace rectifier::backend::cpu {

/// Fetches what comes next a little on every step of the multiplication loop, so that memory and
/// arithmetic work at once.
class Prefetcher {
 public:
  /// More would only wait for miss buffers.
  static constexpr int fetches_per_step = 3;

  /// For `steps` steps, the loop fetches at `next` and moves on by `stride`, at most a cache line.
  struct Stretch {
    const std::byte* next;
    int64_t stride;
    int64_t steps;

    void step() {
      static_assert(fetches_per_step == 3);
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + stride, 0, 2);
      __builtin_prefetch(next + 2 * stride, 0, 2);
      next += fetches_per_step * stride;
    }
  };

  void add(const void* start, int64_t bytes, int64_t runs = 1, int64_t stride_bytes = 0) {
    if (bytes <= 0 || runs <= 0) return;
    regions_[count_++] = {static_cast<const std::byte*>(start), bytes, runs, stride_bytes};
    total_bytes_ += bytes * runs;
  }
  void add(Rows matrix, int64_t rows, int64_t columns) {
    add(matrix.data, columns * matrix.element_bytes(), rows,
        matrix.stride * matrix.element_bytes());
  }

  /// Spreads all that was added over that many steps. It must follow add().
  void spread_over(int64_t steps) {
    stride_ = std::min(total_bytes_ / (fetches_per_step * steps) + 1, line);
    for (int i = 0; i < count_; ++i)
      regions_[i].steps = (regions_[i].bytes - 1) / (fetches_per_step * stride_) + 1;
  }

  /// The next stretch, of at least one step and at most `most`.
  Stretch take(int64_t most) {
    if (left_in_run_ == 0 && !next_run())
      return {reinterpret_cast<const std::byte*>(this), 0, most};
    const Stretch stretch{next_, stride_, std::min(most, left_in_run_)};
    next_ += stretch.steps * fetches_per_step * stride_;
    left_in_run_ -= stretch.steps;
    return stretch;
  }

  /// Fetches the share of that many steps at once.
  void fetch(int64_t steps) {
    while (steps > 0) {
      const Stretch stretch = take(steps);
      for (int64_t byte = 0; byte < stretch.steps * fetches_per_step * stretch.stride;
           byte += line) {
        __builtin_prefetch(stretch.next + byte, 0, 2);
      }
      steps -= stretch.steps;
    }
  }

  void fetch_rest() {
    while (left_in_run_ > 0 || next_run()) fetch(left_in_run_);
  }

 private:
  static constexpr int64_t line = 64;

  struct Region {
    const std::byte* start;
    int64_t bytes;  ///< of each run, like the steps
    int64_t runs;
    int64_t stride;
    int64_t steps;
  };

  bool next_run() {
    if (current_ < count_ && run_ == regions_[current_].runs) {
      ++current_;
      run_ = 0;
    }
    if (current_ == count_) return false;
    const Region& region = regions_[current_];
    next_ = region.start + run_++ * region.stride;
    left_in_run_ = region.steps;
    return true;
  }

  std::array<Region, 4> regions_;
  int count_ = 0;
  int current_ = 0;
  int64_t run_ = 0;
  int64_t total_bytes_ = 0;
  int64_t stride_ = 0;
  const std::byte* next_ = nullptr;
  int64_t left_in_run_ = 0;  ///< in steps
};

}  // namespace rectifier::backend::cpu
