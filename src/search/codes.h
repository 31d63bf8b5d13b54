#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.h"
#include "search/best.h"
#include "search/simd.h"

namespace rectifier::search {

constexpr int least_bits = 28;
constexpr int most_bits = 1024;

/// Bit b of a code is bit b % 32 of its word b / 32. The bits left over are 0.
constexpr int words_for(int bits) { return divide_up(bits, 32); }

/// A view of binary codes, in the groups that code_group describes. The last is filled with zeros.
struct Codes {
  std::span<const uint32_t> groups;
  int64_t count = 0;
  int words = 0;

  /// The words that `count` codes take.
  static int64_t size(int64_t count, int words) {
    return round_up<int64_t>(count, code_group) * words;
  }
  /// Where a word of a code is.
  static int64_t place(int64_t row, int word, int words) {
    return (row / code_group * words + word) * code_group + row % code_group;
  }
};

/// Puts codes that lie one after another into groups.
std::vector<uint32_t> group_codes(std::span<const uint32_t> codes, int words);

/// For each of the codes in `queries`, the keys of the `count` nearest by Hamming distance.
std::vector<Keys> nearest_codes(const Codes& codes, std::span<const uint32_t> queries,
                                int64_t count, ThreadPool& pool,
                                const Routines& vectors = routines());

}  // namespace rectifier::search
