#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "backend/cpu/simd/norms.h"
#include "backend/cpu/simd/pointwise.h"
#include "backend/cpu/simd/products.h"
#include "backend/cpu/simd/tiles.h"
#include "backend/cpu/simd/windows.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace rectifier::backend::cpu {

/// What every kernel works with: the threads, and the routines for the chosen instruction set.
struct Machine {
  ThreadPool& pool;
  ElementType activation_type;
  ProductRoutines products;
  PointwiseRoutines pointwise;
  WindowRoutines windows;
  std::vector<TileRoutines> tiles;
  NormRoutines norms;

  int threads() const { return pool.size(); }
  /// Enough tasks that one slow thread does not hold up the rest.
  int wanted_tasks() const { return threads() == 1 ? 1 : 4 * threads(); }
  int padded(int channels) const { return round_up(channels, products.lanes); }
  const char* arithmetic() const {
    return products.depth_per_word == 4 ? "int8" : products.depth_per_word == 2 ? "int16" : "f32";
  }
};

/// Floats in a cache line.
constexpr int64_t line_floats = 16;

/// A stride of at least that many floats which is an odd number of cache lines, so that rows do
/// not fall into the same few sets of a cache.
constexpr int64_t spread_stride(int64_t floats) {
  return (divide_up(floats, line_floats) | 1) * line_floats;
}

/// to[column][row] = from[row][column]
template <class T>
void transpose(const T* from, int64_t rows, int64_t columns, int64_t from_stride, T* to,
               int64_t to_stride) {
  // Four rows at a time, which the compiler stores as one vector.
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4, from += 4 * from_stride) {
    for (int64_t column = 0; column < columns; ++column) {
      const T* source = from + column;
      const std::array<T, 4> values{source[0], source[from_stride], source[2 * from_stride],
                                    source[3 * from_stride]};
      std::memcpy(to + column * to_stride + row, values.data(), sizeof(values));
    }
  }
  for (; row < rows; ++row, from += from_stride) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * to_stride + row] = from[column];
  }
}

/// Cuts `total` into the fewest even parts of at most `most`, each a whole `multiple` but the last.
struct Parts {
  int total = 0;
  int size = 1;
  int count = 0;

  Parts(int whole, int most, int multiple = 1)
      : total(whole),
        size(round_up(divide_up(whole, divide_up(whole, most)), multiple)),
        count(divide_up(whole, size)) {}

  int begin(int64_t part) const { return static_cast<int>(part) * size; }
  int length(int64_t part) const { return std::min(size, total - begin(part)); }
};

/// Lays buffers of floats out in a kernel's scratch memory.
class ScratchPlan {
 public:
  /// One buffer, or several alike, such as one for each thread.
  struct Slot {
    int64_t offset = 0;
    int64_t stride = 0;

    float* in(void* scratch, int64_t copy = 0) const {
      return static_cast<float*>(scratch) + offset + copy * stride;
    }
  };

  Slot add(int64_t floats, int64_t copies = 1) {
    const Slot slot{floats_, spread_stride(floats)};
    floats_ += slot.stride * copies;
    return slot;
  }
  size_t bytes() const { return floats_ * sizeof(float); }

 private:
  int64_t floats_ = 0;
};

}  // namespace rectifier::backend::cpu
