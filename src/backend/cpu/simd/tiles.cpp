#include "backend/cpu/simd/tiles.h"

#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/packed_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

template <const auto& matrix, class T>
HWY_INLINE void start_vector(const Patch& patch, const T* start, int count, float* out,
                             int64_t out_stride) {
  constexpr int terms = terms_of<matrix>;
  const int64_t stride = patch.pixels.stride;
  const auto rows = [&](auto unchecked) RECTIFIER_INLINED {
    for (int row = patch.top; row < patch.bottom; ++row, start += patch.row_pixels * stride) {
      Vector in[terms];
      const T* pixel = start;
      RECTIFIER_UNROLL
      for (int j = 0; j < terms; ++j) {
        in[j] = hn::Zero(floats);
        if (!unchecked && (j < patch.left || j >= patch.right)) continue;
        __builtin_prefetch(reinterpret_cast<const std::byte*>(pixel) + patch.ahead_bytes, 0, 2);
        in[j] = load(pixel, count);
        pixel += stride;
      }
      expand_line<matrix>(in, out + ptrdiff_t{row} * lanes, out_stride);
    }
  };
  const bool whole = patch.left == 0 && patch.right == terms && count == lanes;
  whole ? rows(std::true_type()) : rows(std::false_type());
  if (patch.top == 0 && patch.bottom == terms) return;
  for (int64_t row = 0; row < terms; ++row) {
    if (row >= patch.top && row < patch.bottom) continue;
    for (int64_t column = 0; column < points_of<matrix>; ++column)
      store(hn::Zero(floats), out + column * out_stride + row * lanes);
  }
}

template <const auto& matrix>
HWY_NOINLINE void start(const Patch& given, int channels, float* out, int64_t stride) {
  const Patch patch = given;  // stores may alias the argument
  with_type(patch.pixels.type, [&]<class T>() HWY_ATTR {
    for (int c = 0; c < channels; c += lanes, out += points_of<matrix> * stride) {
      start_vector<matrix>(patch, RECTIFIER_AS(T, patch.pixels) + c, std::min(lanes, channels - c),
                           out, stride);
    }
  });
}

/// Calls `put(point, value)` down the column of patch `index`.
template <const auto& matrix, class Put>
HWY_INLINE void finish_patch(const float* in, int64_t index, const Put& put) {
  Vector column[terms_of<matrix>];
  RECTIFIER_UNROLL
  for (int row = 0; row < terms_of<matrix>; ++row)
    column[row] = load(in + (index * terms_of<matrix> + row) * lanes);
  expand_line<matrix>(column, put);
}

template <const auto& matrix>
HWY_NOINLINE void finish_floats(const float* in, int depth, float* out, int64_t step_stride,
                                int64_t point_stride) {
  for (int k = 0; k < depth; ++k, out += step_stride) {
    finish_patch<matrix>(in, k, [&](int point, Vector value) RECTIFIER_INLINED {
      store(value, out + point * point_stride);
    });
  }
}

/// The sums of squares at one point, for find_scaling().
template <const auto& matrix>
HWY_NOINLINE Vector scaled_squares(const float* in, int depth, int point, Vector by) {
  HWY_ALIGN float values[points_of<matrix> * lanes];
  Vector sum = hn::Zero(floats);
  for (int64_t k = 0; k < depth; ++k) {
    finish_floats<matrix>(in + k * terms_of<matrix> * lanes, 1, values, 0, lanes);
    const Vector value = hn::Mul(load(values + point * lanes), by);
    sum = hn::MulAdd(value, value, sum);
  }
  return sum;
}

/// It transforms twice, first for the scales. That is cheaper than storing the values.
template <const auto& matrix>
void finish(const float* in, int depth, bool int16, Panel to, int64_t panel_stride) {
  if (!int16) return finish_floats<matrix>(in, depth, to.words, to.step_stride, panel_stride);
  constexpr int points = points_of<matrix>;
  Vector squares[points];
  RECTIFIER_UNROLL
  for (int point = 0; point < points; ++point) squares[point] = hn::Zero(floats);
  for (int k = 0; k < depth; ++k) {
    finish_patch<matrix>(in, k, [&](int point, Vector value) RECTIFIER_INLINED {
      squares[point] = hn::MulAdd(value, value, squares[point]);
    });
    // Each patch of a pair fetches where half of the pair's words will go.
    const Word* words = to.words + k / 2 * to.step_stride + k % 2 * panel_stride;
    RECTIFIER_UNROLL
    for (int point = 0; point < points; point += 2)
      __builtin_prefetch(words + point * panel_stride, 0, 2);
  }
  HWY_ALIGN float factors[points][lanes];
  RECTIFIER_UNROLL
  for (int point = 0; point < points; ++point) store(squares[point], factors[point]);
  _Pragma("GCC unroll 1") for (int point = 0; point < points; ++point) {
    const Scaling scaling = find_scaling(load(factors[point]), [&](Vector by) HWY_ATTR {
      return scaled_squares<matrix>(in, depth, point, by);
    });
    store(scaling.factor, factors[point]);
    store(scaling.scale, to.scales + point * panel_stride);
  }
  for (int k = 0; k < depth; k += 2, to.words += to.step_stride) {
    Integers even[points];
    finish_patch<matrix>(in, k, [&](int point, Vector value) RECTIFIER_INLINED {
      even[point] = quantise(value, load(factors[point]));
    });
    const Integers kept = hn::Set(integers, k + 1 < depth ? -1 : 0xFFFF);
    finish_patch<matrix>(
        in, std::min(k + 1, depth - 1), [&](int point, Vector value) RECTIFIER_INLINED {
          store(hn::And(pair_up(even[point], quantise(value, load(factors[point]))),
                        hn::BitCast(floats, kept)),
                to.words + point * panel_stride);
        });
  }
}

template <const auto& matrix>
constexpr ColumnTransform column_transform{terms_of<matrix>, start<matrix>, finish<matrix>};

template <const auto& matrix>
void expand(const Patch& given, int channels, float* out, int64_t point_stride) {
  constexpr int side = points_of<matrix>;
  HWY_ALIGN float between[side * side * lanes];
  Patch patch = given;
  for (int c = 0; c < channels; c += lanes) {
    patch.pixels = given.pixels.at(0, c);
    start<matrix>(patch, std::min(lanes, channels - c), between, side * lanes);
    finish_floats<matrix>(between, side, out + c, side * point_stride, point_stride);
  }
}

/// Points are numbered column * side + row, as expand() writes them. They are read in that order,
/// and the next tile's are expected to follow.
template <const auto& matrix>
void contract(const float* in, int64_t point_stride, int channels, float* out,
              int64_t pixel_stride) {
  constexpr int64_t points = points_of<matrix>;
  constexpr int64_t terms = terms_of<matrix>;
  HWY_ALIGN float between[terms * points * max_slab];  // [output row][point along the row]
  _Pragma("GCC unroll 1") for (int64_t column = 0; column < points; ++column) {
    const float* line = in + column * points * point_stride;
    for (int c = 0; c < channels; c += lanes) {
      RECTIFIER_UNROLL
      for (int row = 0; row < points; ++row)
        __builtin_prefetch(line + (2 * points + row) * point_stride + c);
      contract_line<matrix>(line + c, point_stride, between + column * max_slab + c,
                            points * max_slab);
    }
  }
  _Pragma("GCC unroll 1") for (int64_t row = 0; row < terms; ++row) {
    for (int c = 0; c < channels; c += lanes) {
      contract_line<matrix>(between + row * points * max_slab + c, max_slab,
                            out + row * terms * pixel_stride + c, pixel_stride);
    }
  }
}

/// Only AVX2 and wider multiply int16.
template <const auto& matrix>
constexpr ExpandRows rows_routine() {
  if constexpr (lanes >= 8) return expand_rows<matrix>;
  return nullptr;
}

template <int outputs, int taps>
TileRoutines routines() {
  constexpr int points = outputs + taps - 1;
  static_assert(points <= max_tile_side);
  return {outputs,
          taps,
          expand<input_matrix<points>>,
          rows_routine<input_matrix<points>>(),
          column_transform<input_matrix<points>>,
          column_transform<filter_matrix<points, taps>>,
          column_transform<output_matrix<points, outputs>>,
          contract<output_matrix<points, outputs>>,
          contract<filter_matrix<points, taps>>};
}

std::vector<TileRoutines> all_routines() {
  return {routines<3, 2>(), routines<6, 2>(), routines<2, 3>(), routines<3, 3>(),
          routines<4, 3>(), routines<5, 3>(), routines<6, 3>(), routines<4, 4>(),
          routines<5, 4>(), routines<3, 5>(), routines<4, 5>()};
}

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

std::vector<TileRoutines> tile_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, all_routines)(); }

}  // namespace rectifier::backend::cpu
#endif
