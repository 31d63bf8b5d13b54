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
  static constexpr int depth_per_word = 1;
  using Sum = Vector;
  static HWY_INLINE Sum zero() { return hn::Zero(floats); }
  static HWY_INLINE Sum add(Sum sum, Vector left, Vector right) {
    return hn::MulAdd(left, right, sum);
  }
};

struct PairSum {
  static constexpr int depth_per_word = 2;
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

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
struct ByteSum {
  static constexpr int depth_per_word = 4;
  using Sum = Integers;
  static HWY_INLINE Sum add(Sum sum, Vector left, Vector right) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#endif

struct Tile {
  Panel left;
  Panel right;
  int steps;
  float* out;
  int64_t out_stride;
  bool accumulate;

  void advance(int rows) {
    left.words += rows * left.index_stride;
    left.scales += rows;
    out += rows * out_stride;
  }
};

template <bool scaled, int rows, int vectors, class Sum>
HWY_INLINE void write_sums(const Sum (&sums)[rows][vectors], const Tile& tile) {
  // Stores may alias the tile and its scales.
  float* out = tile.out;
  const int64_t out_stride = tile.out_stride;
  const float* row_scales = tile.left.scales;
  Vector column_scales[vectors];
  RECTIFIER_UNROLL
  for (int v = 0; v < vectors && scaled; ++v)
    column_scales[v] = load(tile.right.scales + v * lanes);
  const auto write = [&](auto accumulate) RECTIFIER_INLINED {
    RECTIFIER_UNROLL
    for (int row = 0; row < rows; ++row, out += out_stride) {
      const Vector row_scale = splat(scaled ? row_scales[row] : 1);
      RECTIFIER_UNROLL
      for (int v = 0; v < vectors; ++v) {
        Vector value;
        if constexpr (scaled) {
          // The two scales together are near the result's size; a sum times one may be far from it.
          const Vector scale = hn::Mul(row_scale, column_scales[v]);
          value = hn::ConvertTo(floats, sums[row][v]);
          value =
              accumulate ? hn::MulAdd(value, scale, load(out + v * lanes)) : hn::Mul(value, scale);
        } else {
          value = accumulate ? hn::Add(sums[row][v], load(out + v * lanes)) : sums[row][v];
        }
        store(value, out + v * lanes);
      }
    }
  };
  tile.accumulate ? write(std::true_type()) : write(std::false_type());
}

/// What one vector of sums starts from.
template <class Arithmetic>
HWY_INLINE auto first_sums(const Tile& tile, ptrdiff_t vector) {
  if constexpr (Arithmetic::depth_per_word == 4) {
    const Word* corrections = tile.right.words + tile.steps * tile.right.step_stride;
    return hn::BitCast(integers, load(corrections + vector * lanes));
  } else {
    return Arithmetic::zero();
  }
}

template <class Arithmetic, int rows, int vectors>
HWY_INLINE void multiply_tile(const Tile& tile, Prefetcher& prefetcher) {
  typename Arithmetic::Sum sums[rows][vectors];
  RECTIFIER_UNROLL
  for (int row = 0; row < rows; ++row) {
    RECTIFIER_UNROLL
    for (int v = 0; v < vectors; ++v) sums[row][v] = first_sums<Arithmetic>(tile, v);
  }

  const Word* left = tile.left.words;
  const Word* right = tile.right.words;
  const int64_t row_stride = tile.left.index_stride;
  const int64_t left_step = tile.left.step_stride;
  const int64_t right_step = tile.right.step_stride;
  for (int64_t remaining = tile.steps; remaining > 0;) {
    Prefetcher::Stretch stretch = prefetcher.take(remaining);
    remaining -= stretch.steps;
    do {
      stretch.step();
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
    } while (--stretch.steps > 0);
  }

  write_sums<(Arithmetic::depth_per_word > 1), rows, vectors>(sums, tile);
}

template <class Arithmetic, int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const Tile& first, int count, Prefetcher& prefetcher) {
  if constexpr (rows < row_group) count = 1;
  for (Tile tile = first; count > 0; --count, tile.advance(rows))
    multiply_tile<Arithmetic, rows, vectors>(tile, prefetcher);
}

template <int vectors>
void multiply_sparse_rows(Tile tile, const uint64_t* masks, int rows, Prefetcher& prefetcher) {
  const int share = usual_depth / 2 / std::min(rows, row_group) + 1;  // of the dense loop's steps
  for (int row = 0; row < rows; ++row, tile.advance(1)) {
    prefetcher.fetch(share);
    Integers sums[1][vectors];
    RECTIFIER_UNROLL
    for (int v = 0; v < vectors; ++v) sums[0][v] = PairSum::zero();
    for (uint64_t mask = masks[row]; mask != 0; mask &= mask - 1) {
      const size_t step = hwy::Num0BitsBelowLS1Bit_Nonzero64(mask);
      const Vector word = splat(tile.left.words[step]);
      const Word* right = tile.right.words + step * tile.right.step_stride;
      RECTIFIER_UNROLL
      for (int v = 0; v < vectors; ++v)
        sums[0][v] = PairSum::add(sums[0][v], word, load(right + v * lanes));
    }
    write_sums<true, 1, vectors>(sums, tile);
  }
}

using TileFunction = void (*)(const Tile&, int, Prefetcher&);

template <class Arithmetic, int... index>
constexpr std::array<TileFunction, sizeof...(index)> tile_functions(
    std::integer_sequence<int, index...> /*all*/) {
  return {multiply_tiles<Arithmetic, index % row_group + 1, index / row_group + 1>...};
}

template <class Arithmetic>
void multiply(Panel left, int rows, Panel right, int columns, int depth, float* out,
              int64_t out_stride, bool accumulate, Prefetcher& prefetcher) {
  static constexpr auto functions =
      tile_functions<Arithmetic>(std::make_integer_sequence<int, row_group * slab_vectors>());
  const int first_function = (columns - 1) / lanes * row_group;
  const int steps = (depth + Arithmetic::depth_per_word - 1) / Arithmetic::depth_per_word;
  Tile tile{left, right, steps, out, out_stride, accumulate};
  const int groups = rows / row_group;
  if (groups > 0) functions[first_function + row_group - 1](tile, groups, prefetcher);
  tile.advance(groups * row_group);
  if (rows % row_group > 0) functions[first_function + rows % row_group - 1](tile, 1, prefetcher);
}

template <int vectors = slab_vectors>
void multiply_sparse(Panel left, const uint64_t* masks, int rows, Panel right, int columns,
                     float* out, int64_t out_stride, bool accumulate, Prefetcher& prefetcher) {
  if constexpr (vectors > 1) {
    if (columns <= (vectors - 1) * lanes) {
      return multiply_sparse<vectors - 1>(left, masks, rows, right, columns, out, out_stride,
                                          accumulate, prefetcher);
    }
  }
  multiply_sparse_rows<vectors>({left, right, 0, out, out_stride, accumulate}, masks, rows,
                                prefetcher);
}

template <bool int16>
constexpr ProductRoutines routines{lanes,
                                   slab_vectors * lanes,
                                   int16 ? 2 : 1,
                                   pack_rows<int16>,
                                   pack_columns<int16>,
                                   pack_transposed<(int16 ? 2 : 1), pack_rows<int16>>,
                                   multiply<std::conditional_t<int16, PairSum, FloatSum>>,
                                   multiply_sparse<>};

ProductRoutines choose(bool int16) { return int16 ? routines<true> : routines<false>; }

std::optional<ProductRoutines> bytes() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
  return ProductRoutines{.lanes = lanes,
                         .slab = slab_vectors * lanes,
                         .depth_per_word = 4,
                         .pack_rows = pack_bytes<true>,
                         .pack_transposed = pack_transposed<4, pack_bytes<false>>,
                         .multiply = multiply<ByteSum>};
#else
  return std::nullopt;
#endif
}

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

ProductRoutines product_routines(Isa isa, bool int16) {
  return RECTIFIER_FOR_ISA(isa, choose)(int16);
}

std::optional<ProductRoutines> byte_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, bytes)(); }

}  // namespace rectifier::backend::cpu
#endif
