#include "backend/cpu/simd/tiles.h"

#include "backend/cpu/simd/dispatch.h"
#include "backend/cpu/simd/winograd_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

template <const auto& matrix>
constexpr int points_of = static_cast<int>(matrix.size());
template <const auto& matrix>
constexpr int terms_of = static_cast<int>(matrix[0].size());

/// A sum of multiples. Once the loops around it are unrolled its factors are constants, so zeros
/// cost nothing and ones cost no multiplication.
class Combination {
 public:
  HWY_INLINE Combination() : sum_(hn::Zero(floats)) {}

  HWY_INLINE void add(double factor, Vector term) {
    if (factor == 0) return;
    const Vector multiplier = splat(static_cast<float>(factor));
    if (empty_) {
      sum_ = factor == 1 ? term : hn::Mul(multiplier, term);
    } else if (factor == 1 || factor == -1) {
      sum_ = factor == 1 ? hn::Add(sum_, term) : hn::Sub(sum_, term);
    } else {
      sum_ = hn::MulAdd(multiplier, term, sum_);
    }
    empty_ = false;
  }
  HWY_INLINE Vector sum() const { return sum_; }

 private:
  Vector sum_;
  bool empty_ = true;
};

/// The sum of matrix[row][j] * in[j] for j = first, first + step, ..., starting from a factor of 1
/// if there is one.
template <const auto& matrix>
HWY_INLINE Vector dot(int row, const Vector* in, int first, int step) {
  Combination total;
  RECTIFIER_UNROLL
  for (int j = 0; j < terms_of<matrix>; ++j) {
    if (j % step == first && matrix[row][j] == 1) total.add(1, in[j]);
  }
  RECTIFIER_UNROLL
  for (int j = 0; j < terms_of<matrix>; ++j) {
    if (j % step == first && matrix[row][j] != 1) total.add(matrix[row][j], in[j]);
  }
  return total.sum();
}

/// out = matrix * in
template <const auto& matrix>
HWY_INLINE void expand_line(const Vector* in, float* out, int64_t out_stride) {
  constexpr int paired = 2 * winograd::pair_count(points_of<matrix>);
  RECTIFIER_UNROLL
  for (int row = 0; row < paired; row += 2) {
    const Vector even = dot<matrix>(row, in, 0, 2);
    const Vector odd = dot<matrix>(row, in, 1, 2);
    store(hn::Add(even, odd), out + row * out_stride);
    store(hn::Sub(even, odd), out + (row + 1) * out_stride);
  }
  RECTIFIER_UNROLL
  for (int row = paired; row < points_of<matrix>; ++row) {
    store(dot<matrix>(row, in, 0, 1), out + row * out_stride);
  }
}

/// out = transpose(matrix) * in
template <const auto& matrix>
HWY_INLINE void contract_line(const float* in, int64_t in_stride, float* out, int64_t out_stride) {
  constexpr int points = points_of<matrix>;
  constexpr int paired = 2 * winograd::pair_count(points);
  Vector values[points];  // a pair's sum and difference take its two places
  RECTIFIER_UNROLL
  for (int row = 0; row < points; ++row) values[row] = load(in + row * in_stride);
  RECTIFIER_UNROLL
  for (int row = 0; row < paired; row += 2) {
    const Vector difference = hn::Sub(values[row], values[row + 1]);
    values[row] = hn::Add(values[row], values[row + 1]);
    values[row + 1] = difference;
  }
  RECTIFIER_UNROLL
  for (int j = 0; j < terms_of<matrix>; ++j) {
    Combination total;
    RECTIFIER_UNROLL
    for (int row = paired; row < points; ++row) total.add(matrix[row][j], values[row]);
    RECTIFIER_UNROLL
    for (int row = 0; row < paired; row += 2) total.add(matrix[row][j], values[row + j % 2]);
    store(total.sum(), out + j * out_stride);
  }
}

/// One vector of channels. `between` is [point along the row][patch row], and already zero in the
/// rows that do not exist.
template <const auto& matrix, class T>
HWY_INLINE void expand_vector(const Patch& patch, const T* start, int count, float* between,
                              float* out, int64_t point_stride) {
  constexpr int points = points_of<matrix>;
  constexpr int terms = terms_of<matrix>;
  const int64_t stride = patch.pixels.stride;
  Vector in[terms];
  for (int row = patch.top; row < patch.bottom; ++row, start += patch.row_pixels * stride) {
    RECTIFIER_UNROLL
    for (int j = 0; j < terms; ++j) {
      in[j] = hn::Zero(floats);
      if (j < patch.left || j >= patch.right) continue;
      const T* pixel = start + (j - patch.left) * stride;
      __builtin_prefetch(reinterpret_cast<const std::byte*>(pixel) + patch.ahead_bytes);
      in[j] = load(pixel, count);
    }
    expand_line<matrix>(in, between + ptrdiff_t{row} * lanes, int64_t{terms} * lanes);
  }
  _Pragma("GCC unroll 1") for (int64_t column = 0; column < points; ++column) {
    RECTIFIER_UNROLL
    for (int j = 0; j < terms; ++j) in[j] = load(between + (column * terms + j) * lanes);
    expand_line<matrix>(in, out + column * points * point_stride, point_stride);
  }
}

template <const auto& matrix>
void expand(const Patch& given, int channels, float* out, int64_t point_stride) {
  constexpr int terms = terms_of<matrix>;
  const Patch patch = given;  // stores may alias the argument
  HWY_ALIGN float between[points_of<matrix> * terms * lanes];
  for (int64_t row = 0; row < terms; ++row) {
    if (row >= patch.top && row < patch.bottom) continue;
    for (int64_t column = 0; column < points_of<matrix>; ++column) {
      store(hn::Zero(floats), between + (column * terms + row) * lanes);
    }
  }
  with_type(patch.pixels.type, [&]<class T>() HWY_ATTR {
    const T* start = RECTIFIER_AS(T, patch.pixels);
    int c = 0;
    for (; c + lanes <= channels; c += lanes) {
      expand_vector<matrix>(patch, start + c, lanes, between, out + c, point_stride);
    }
    if (c < channels) {
      expand_vector<matrix>(patch, start + c, channels - c, between, out + c, point_stride);
    }
  });
}

/// Points are numbered column * side + row, as expand() writes them.
template <const auto& matrix>
void contract(const float* in, int64_t point_stride, int channels, float* out,
              int64_t pixel_stride) {
  constexpr int64_t points = points_of<matrix>;
  constexpr int64_t terms = terms_of<matrix>;
  HWY_ALIGN float between[terms * points * lanes];  // [output row][point along the row]
  for (int c = 0; c < channels; c += lanes) {
    _Pragma("GCC unroll 1") for (int64_t column = 0; column < points; ++column) {
      contract_line<matrix>(in + column * points * point_stride + c, point_stride,
                            between + column * lanes, points * lanes);
    }
    _Pragma("GCC unroll 1") for (int64_t row = 0; row < terms; ++row) {
      contract_line<matrix>(between + row * points * lanes, lanes,
                            out + row * terms * pixel_stride + c, pixel_stride);
    }
  }
}

template <int points>
constexpr auto input_matrix = winograd::input_transform<points>();
template <int points, int taps>
constexpr auto filter_matrix = winograd::filter_transform<points, taps>();
template <int points, int outputs>
constexpr auto output_matrix = winograd::evaluation<points, outputs>();

template <int outputs, int taps>
TileRoutines routines() {
  constexpr int points = outputs + taps - 1;
  static_assert(points <= max_tile_side);
  return {outputs,
          taps,
          expand<input_matrix<points>>,
          expand<filter_matrix<points, taps>>,
          expand<output_matrix<points, outputs>>,
          contract<output_matrix<points, outputs>>,
          contract<filter_matrix<points, taps>>};
}

std::vector<TileRoutines> all_routines() {
  return {routines<3, 2>(), routines<6, 2>(), routines<2, 3>(), routines<4, 3>(), routines<5, 3>(),
          routines<6, 3>(), routines<4, 4>(), routines<5, 4>(), routines<3, 5>(), routines<4, 5>()};
}

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

std::vector<TileRoutines> tile_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, all_routines)(); }

}  // namespace rectifier::backend::cpu
#endif
