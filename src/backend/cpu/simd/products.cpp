#include "backend/cpu/simd/products.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

// Six rows of four vectors take 24 of 32 registers for sums, 4 for the right operand and 1 for the
// left. With 16 registers there is room for two vectors.
constexpr int slab_vectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

struct FloatSum {
  using Sum = Vector;
  static HWY_INLINE Sum zero() { return hn::Zero(floats); }
  static HWY_INLINE Sum add(Sum sum, Vector left, Vector right) {
    return hn::MulAdd(left, right, sum);
  }
};

struct PairSum {
  using Sum = Integers;
  static HWY_INLINE Sum zero() { return hn::Zero(integers); }
  static HWY_INLINE Sum add(Sum sum, Vector left, Vector right) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    // With the intrinsic, GCC copies each sum to another register and back on every step.
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
#else
    constexpr hn::Repartition<int16_t, decltype(floats)> pairs;
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(integers, hn::BitCast(pairs, left),
                                               hn::BitCast(pairs, right)));
#if HWY_ARCH_X86
    asm("" : "+x"(sum.raw));  // keeps the sum in its register
#endif
    return sum;
#endif
  }
};

struct Tile {
  Panel left;
  Panel right;
  int steps;
  float* out;
  int64_t out_stride;
  bool accumulate;
};

template <bool int16, int rows, int vectors>
HWY_NOINLINE void multiply_tile(const Tile& tile, Prefetcher& prefetcher) {
  using Arithmetic = std::conditional_t<int16, PairSum, FloatSum>;
  typename Arithmetic::Sum sums[rows][vectors];
  RECTIFIER_UNROLL
  for (int row = 0; row < rows; ++row) {
    RECTIFIER_UNROLL
    for (int v = 0; v < vectors; ++v) sums[row][v] = Arithmetic::zero();
  }

  const Word* left = tile.left.words;
  const Word* right = tile.right.words;
  const int64_t row_stride = tile.left.index_stride;
  const int64_t left_step = tile.left.step_stride;
  const int64_t right_step = tile.right.step_stride;
  for (int remaining = tile.steps; remaining > 0; remaining -= Prefetcher::steps_per_tick) {
    prefetcher.tick();
    int steps = std::min(remaining, Prefetcher::steps_per_tick);
    do {
      Vector columns[vectors];
      RECTIFIER_UNROLL
      for (int v = 0; v < vectors; ++v) columns[v] = load(right + ptrdiff_t{v} * lanes);
      RECTIFIER_UNROLL
      for (int row = 0; row < rows; ++row) {
        const Vector word = splat(left[row * row_stride]);
        RECTIFIER_UNROLL
        for (int v = 0; v < vectors; ++v) {
          sums[row][v] = Arithmetic::add(sums[row][v], word, columns[v]);
        }
      }
      left += left_step;
      right += right_step;
    } while (--steps > 0);
  }

  const Tile finish = tile;  // stores may alias the argument
  const auto write = [&](auto accumulate) HWY_ATTR __attribute__((always_inline)) {
    RECTIFIER_UNROLL
    for (int row = 0; row < rows; ++row) {
      const Vector row_scale = splat(int16 ? finish.left.scales[row] : 1);
      RECTIFIER_UNROLL
      for (int v = 0; v < vectors; ++v) {
        float* out = finish.out + row * finish.out_stride + ptrdiff_t{v} * lanes;
        Vector value;
        if constexpr (int16) {
          // The two scales together are near the result's size; a sum times one may be far from it.
          const Vector scale = hn::Mul(row_scale, load(finish.right.scales + ptrdiff_t{v} * lanes));
          value = hn::ConvertTo(floats, sums[row][v]);
          value = accumulate ? hn::MulAdd(value, scale, load(out)) : hn::Mul(value, scale);
        } else {
          value = accumulate ? hn::Add(sums[row][v], load(out)) : sums[row][v];
        }
        store(value, out);
      }
    }
  };
  finish.accumulate ? write(std::true_type()) : write(std::false_type());
}

using TileFunction = void (*)(const Tile&, Prefetcher&);

template <bool int16, int... index>
constexpr std::array<TileFunction, sizeof...(index)> tile_functions(
    std::integer_sequence<int, index...> /*all*/) {
  return {multiply_tile<int16, index % row_group + 1, index / row_group + 1>...};
}

template <bool int16>
void multiply(Panel left, int rows, Panel right, int columns, int depth, float* out,
              int64_t out_stride, bool accumulate, Prefetcher& prefetcher) {
  static constexpr auto functions =
      tile_functions<int16>(std::make_integer_sequence<int, row_group * slab_vectors>());
  const int first_function = (columns - 1) / lanes * row_group;
  Tile tile{left, right, int16 ? (depth + 1) / 2 : depth, out, out_stride, accumulate};
  for (; rows > 0; rows -= row_group) {
    functions[first_function + std::min(rows, row_group) - 1](tile, prefetcher);
    tile.left.words += row_group * left.index_stride;
    tile.left.scales += row_group;
    tile.out += row_group * out_stride;
  }
}

template <bool int16>
void multiply_vector(Panel left, int rows, Panel right, int depth, float* out, bool accumulate) {
  using Arithmetic = std::conditional_t<int16, PairSum, FloatSum>;
  constexpr int ahead = 1024;  // words; rows and panels follow each other in memory
  const int steps = int16 ? (depth + 1) / 2 : depth;
  for (int row = 0; row < rows; ++row, left.words += left.index_stride, out += lanes) {
    auto sum = Arithmetic::zero();
    for (int k = 0; k < steps; k += lanes) {
      __builtin_prefetch(left.words + k + ahead);
      sum = Arithmetic::add(sum, load(left.words + k, steps - k), load(right.words + k, steps - k));
    }
    const Vector before = accumulate ? load(out) : hn::Zero(floats);
    if constexpr (int16) {
      store(hn::MulAdd(hn::ConvertTo(floats, sum), splat(left.scales[row] * *right.scales), before),
            out);
    } else {
      store(hn::Add(sum, before), out);
    }
  }
}

template <bool int16>
constexpr ProductRoutines routines{
    lanes,           slab_vectors * lanes,  int16 ? 2 : 1, pack_rows<int16>, pack_columns<int16>,
    multiply<int16>, multiply_vector<int16>};

ProductRoutines choose(bool int16) { return int16 ? routines<true> : routines<false>; }

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

ProductRoutines product_routines(Isa isa, bool int16) {
  return RECTIFIER_FOR_ISA(isa, choose)(int16);
}

}  // namespace rectifier::backend::cpu
#endif
