#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/cpu/simd/rows.h"

namespace rectifier::backend::cpu {

/// Fetches what comes next a few cache lines at a time, from inside the multiplication loop, so
/// that memory and arithmetic work at once.
class Prefetcher {
 public:
  /// The multiplication loop calls tick() once in this many steps along the summed axis.
  static constexpr int steps_per_tick = 8;

  void add(const void* start, int64_t bytes, int64_t runs = 1, int64_t stride_bytes = 0) {
    if (bytes <= 0 || runs <= 0) return;
    const int64_t lines = (bytes + line - 1) / line;
    regions_[count_++] = {static_cast<const std::byte*>(start), lines, runs, stride_bytes};
    total_lines_ += lines * runs;
  }
  void add(Rows matrix, int64_t rows, int64_t columns) {
    add(matrix.data, columns * matrix.element_bytes(), rows,
        matrix.stride * matrix.element_bytes());
  }

  /// Spreads all that was added over that many ticks.
  void spread_over(int64_t ticks) {
    lines_per_tick_ = std::min((total_lines_ + ticks - 1) / ticks, most_lines_per_tick);
  }

  void tick() {
    for (int64_t wanted = lines_per_tick_; wanted > 0;) {
      if (left_in_run_ == 0 && !next_run()) return;
      const int64_t lines = std::min(wanted, left_in_run_);
      for (int64_t i = 0; i < lines; ++i) __builtin_prefetch(next_ + i * line, 0, 2);
      next_ += lines * line;
      left_in_run_ -= lines;
      wanted -= lines;
    }
  }

 private:
  static constexpr int64_t line = 64;
  static constexpr int64_t most_lines_per_tick = 24;  // more would only wait for miss buffers

  struct Region {
    const std::byte* start;
    int64_t lines;
    int64_t runs;
    int64_t stride;
  };

  bool next_run() {
    if (current_ < count_ && run_ == regions_[current_].runs) {
      ++current_;
      run_ = 0;
    }
    if (current_ == count_) {
      lines_per_tick_ = 0;
      return false;
    }
    const Region& region = regions_[current_];
    next_ = region.start + run_++ * region.stride;
    left_in_run_ = region.lines;
    return true;
  }

  std::array<Region, 4> regions_;
  int count_ = 0;
  int current_ = 0;
  int64_t run_ = 0;
  int64_t total_lines_ = 0;
  int64_t lines_per_tick_ = 0;
  const std::byte* next_ = nullptr;
  int64_t left_in_run_ = 0;
};

}  // namespace rectifier::backend::cpu
