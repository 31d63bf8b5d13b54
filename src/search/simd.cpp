#include "search/simd.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/simd.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must come after it.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::search::HWY_NAMESPACE {
namespace {

using namespace backend::cpu::HWY_NAMESPACE;

constexpr hn::RebindToUnsigned<decltype(floats)> words;
constexpr hn::Repartition<uint8_t, decltype(floats)> bytes;
using Words = hn::Vec<decltype(words)>;
using Bytes = hn::Vec<decltype(bytes)>;

HWY_INLINE int some_of(int64_t left) {
  return static_cast<int>(std::clamp<int64_t>(left, 0, lanes));
}

// A tile's sums take 16 of AVX-512's 32 registers, and 8 of AVX2's 16.
constexpr int tile_rows = 4;
constexpr int tile_vectors = lanes == 16 ? 4 : 2;
constexpr int tile_columns = tile_vectors * lanes;

/// Rows past the last repeat it. Only a tile that is not `Whole` pays for masks.
template <bool Whole>
HWY_INLINE void multiply_tile(const Product& product, int64_t top, int64_t column) {
  const auto row_at = [&](int r) { return std::min(top + r, product.rows - 1); };
  const auto count = [&](int v) HWY_ATTR {
    return Whole ? lanes : some_of(product.columns - column - v * lanes);
  };
  Vector sums[tile_rows][tile_vectors];
  RECTIFIER_UNROLL
  for (int i = 0; i < tile_rows * tile_vectors; ++i) {
    sums[i / tile_vectors][i % tile_vectors] = splat(0);
  }
  for (int64_t k = 0; k < product.depth; ++k) {
    RECTIFIER_UNROLL
    for (int v = 0; v < tile_vectors; ++v) {
      const Vector right = load(product.right + k * product.columns + column + v * lanes, count(v));
      RECTIFIER_UNROLL
      for (int r = 0; r < tile_rows; ++r) {
        const Vector left = splat(product.left[row_at(r) * product.depth + k]);
        sums[r][v] = hn::MulAdd(left, right, sums[r][v]);
      }
    }
  }
  RECTIFIER_UNROLL
  for (int i = 0; i < tile_rows * tile_vectors; ++i) {
    const int r = i / tile_vectors;
    const int v = i % tile_vectors;
    store(sums[r][v], product.out + row_at(r) * product.columns + column + v * lanes, count(v));
  }
}

void multiply(const Product& product) {
  for (int64_t column = 0; column < product.columns; column += tile_columns) {
    for (int64_t top = 0; top < product.rows; top += tile_rows) {
      if (column + tile_columns <= product.columns) {
        multiply_tile<true>(product, top, column);
      } else {
        multiply_tile<false>(product, top, column);
      }
    }
  }
}

template <int Count>
HWY_INLINE void distances_to(const float* row, const float* const* others, int64_t width,
                             float* out) {
  Vector sums[Count];
  RECTIFIER_UNROLL
  for (Vector& sum : sums) sum = splat(0);
  const auto add = [&](int64_t at, int count) HWY_ATTR {
    const Vector own = load(row + at, count);
    RECTIFIER_UNROLL
    for (int i = 0; i < Count; ++i) {
      const Vector difference = hn::Sub(own, load(others[i] + at, count));
      sums[i] = hn::MulAdd(difference, difference, sums[i]);
    }
  };
  int64_t at = 0;
  for (; at + lanes <= width; at += lanes) add(at, lanes);
  if (at < width) add(at, some_of(width - at));
  RECTIFIER_UNROLL
  for (int i = 0; i < Count; ++i) out[i] = hn::ReduceSum(floats, sums[i]);
}

void squared_distances(const float* row, std::span<const float* const> others, int64_t width,
                       float* out) {
  constexpr size_t together = 4;
  size_t i = 0;
  for (; i + together <= others.size(); i += together) {
    distances_to<together>(row, &others[i], width, out + i);
  }
  for (; i < others.size(); ++i) distances_to<1>(row, &others[i], width, out + i);
}

float dot(std::span<const float> left, std::span<const float> right) {
  Vector sum = splat(0);
  for (int64_t at = 0; at < std::ssize(left); at += lanes) {
    const int count = some_of(std::ssize(left) - at);
    sum = hn::MulAdd(load(&left[at], count), load(&right[at], count), sum);
  }
  return hn::ReduceSum(floats, sum);
}

constexpr int scan_vectors = 4;

/// Adds the differing bits of the words from `begin` to `end`, for scan_vectors vectors of codes.
/// They are counted by the byte, which every instruction set does well and which holds 31 words.
HWY_INLINE void count_differences(const uint32_t* codes, const uint32_t* query, int begin, int end,
                                  Words* distances) {
  Bytes counts[scan_vectors];
  RECTIFIER_UNROLL
  for (Bytes& count : counts) count = hn::Zero(bytes);
  for (int word = begin; word < end; ++word) {
    const Words wanted = hn::Set(words, query[word]);
    RECTIFIER_UNROLL
    for (int v = 0; v < scan_vectors; ++v) {
      const Words differing =
          hn::Xor(wanted, hn::LoadU(words, codes + word * code_group + v * lanes));
      counts[v] = hn::Add(counts[v], hn::PopulationCount(hn::BitCast(bytes, differing)));
    }
  }
  RECTIFIER_UNROLL
  for (int v = 0; v < scan_vectors; ++v) {
    distances[v] = hn::Add(distances[v], hn::SumsOf4(counts[v]));
  }
}

HWY_INLINE uint64_t* note_nearer(Words distances, Words bound, uint32_t first, uint64_t* found) {
  std::array<uint32_t, lanes> stored;
  hn::StoreU(distances, words, stored.data());
  for (uint64_t nearer = hn::BitsFromMask(words, hn::Lt(distances, bound)); nearer != 0;
       nearer &= nearer - 1) {
    const int lane = std::countr_zero(nearer);
    *found++ = uint64_t{stored[lane]} << 32 | (first + lane);
  }
  return found;
}

int64_t scan(const HammingScan& job, uint64_t* found) {
  const auto [groups, group_count, query, length, first, limit] = job;
  const Words bound = hn::Set(words, limit);
  uint64_t* next = found;
  for (int64_t code = 0; code < group_count * code_group; code += scan_vectors * lanes) {
    const uint32_t* codes = groups + code / code_group * code_group * length + code % code_group;
    Words distances[scan_vectors] = {hn::Zero(words), hn::Zero(words), hn::Zero(words),
                                     hn::Zero(words)};
    count_differences(codes, query, 0, std::min(length, 31), distances);
    if (length > 31) count_differences(codes, query, 31, length, distances);
    const Words least =
        hn::Min(hn::Min(distances[0], distances[1]), hn::Min(distances[2], distances[3]));
    if (HWY_LIKELY(hn::AllFalse(words, hn::Lt(least, bound)))) continue;
    RECTIFIER_UNROLL
    for (int v = 0; v < scan_vectors; ++v) {
      next = note_nearer(distances[v], bound, first + code + v * lanes, next);
    }
  }
  return next - found;
}

/// Replaces each vector by `change(vector, count)`.
template <class Change>
HWY_INLINE void change_each(std::span<float> values, const Change& change) {
  for (int64_t at = 0; at < std::ssize(values); at += lanes) {
    const int count = some_of(std::ssize(values) - at);
    store(change(load(&values[at], count), count), &values[at], count);
  }
}

void softmax(std::span<float> values) {
  Vector most = splat(values[0]);
  change_each(values, [&](Vector value, int count) HWY_ATTR {
    most = hn::IfThenElse(hn::FirstN(floats, count), hn::Max(most, value), most);
    return value;
  });
  most = hn::MaxOfLanes(floats, most);
  Vector sum = splat(0);
  change_each(values, [&](Vector value, int count) HWY_ATTR {
    // The floor keeps denormal numbers, which are slow, out of the results.
    const Vector power = hn::Exp(floats, hn::Max(hn::Sub(value, most), splat(-40)));
    sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(floats, count), power));
    return power;
  });
  const Vector share = splat(1 / hn::ReduceSum(floats, sum));
  change_each(values, [&](Vector value, int) HWY_ATTR { return hn::Mul(value, share); });
}

void squash(std::span<float> values) {
  change_each(values, [](Vector value, int) HWY_ATTR { return hn::Tanh(floats, value); });
}

Routines table() { return {multiply, squared_distances, dot, scan, softmax, squash}; }

}  // namespace
}  // namespace rectifier::search::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::search {

using backend::cpu::Isa;

Routines routines_for(Isa isa) { return RECTIFIER_FOR_ISA(isa, table)(); }

const Routines& routines() {
  static const Routines chosen = routines_for(backend::cpu::settings_from_environment().isa);
  return chosen;
}

}  // namespace rectifier::search
#endif
