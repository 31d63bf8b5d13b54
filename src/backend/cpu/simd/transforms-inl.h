// Winograd's transforms along one line of a tile, for a vector of channels.
#if defined(RECTIFIER_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECTIFIER_TRANSFORMS_INL_H
#undef RECTIFIER_TRANSFORMS_INL_H
#else
#define RECTIFIER_TRANSFORMS_INL_H
#endif

#include <utility>

#include "backend/cpu/simd/vectors-inl.h"
#include "backend/cpu/simd/winograd_matrices.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {

template <int points>
constexpr auto input_matrix = winograd::input_transform<points>();
template <int points, int taps>
constexpr auto filter_matrix = winograd::filter_transform<points, taps>();
template <int points, int outputs>
constexpr auto output_matrix = winograd::evaluation<points, outputs>();

template <const auto& matrix>
constexpr int points_of = static_cast<int>(matrix.size());
template <const auto& matrix>
constexpr int terms_of = static_cast<int>(matrix[0].size());

/// The sum of `terms` over `in`, from term `next` on. Ones cost no multiplication.
template <winograd::Terms terms, int next = 0>
HWY_INLINE Vector combine(const Vector* in, Vector sum = hn::Zero(floats)) {
  if constexpr (next == terms.count) {
    return sum;
  } else {
    constexpr float factor = terms.factors[next];
    const Vector term = in[terms.places[next]];
    if constexpr (next == 0) {
      sum = factor == 1 ? term : hn::Mul(splat(factor), term);
    } else if constexpr (factor == 1) {
      sum = hn::Add(sum, term);
    } else if constexpr (factor == -1) {
      sum = hn::Sub(sum, term);
    } else {
      sum = hn::MulAdd(splat(factor), term, sum);
    }
    return combine<terms, next + 1>(in, sum);
  }
}

/// Calls `put(row, value)` for rows [first, first + 2) of matrix * in, if they exist.
template <const auto& matrix, int first, class Put>
HWY_INLINE void expand_two(const Vector* in, const Put& put) {
  if constexpr (first < 2 * winograd::pair_count(points_of<matrix>)) {
    const Vector even = combine<winograd::row_terms(matrix[first], 0, 2)>(in);
    const Vector odd = combine<winograd::row_terms(matrix[first], 1, 2)>(in);
    put(first, hn::Add(even, odd));
    put(first + 1, hn::Sub(even, odd));
  } else {
    put(first, combine<winograd::row_terms(matrix[first])>(in));
    if constexpr (first + 1 < points_of<matrix>)
      put(first + 1, combine<winograd::row_terms(matrix[first + 1])>(in));
  }
}

/// The same for all its rows.
template <const auto& matrix, int first = 0, class Put>
HWY_INLINE void expand_line(const Vector* in, const Put& put) {
  expand_two<matrix, first>(in, put);
  if constexpr (first + 2 < points_of<matrix>) expand_line<matrix, first + 2>(in, put);
}

/// out = matrix * in
template <const auto& matrix>
HWY_INLINE void expand_line(const Vector* in, float* out, int64_t out_stride) {
  expand_line<matrix>(
      in, [&](int row, Vector value) RECTIFIER_INLINED { store(value, out + row * out_stride); });
}

/// Calls `put(row, value)` for each row of transpose(matrix) * in.
template <const auto& matrix, class Put>
HWY_INLINE void contract_line(const float* in, int64_t in_stride, const Put& put) {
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
  [&]<int... column>(std::integer_sequence<int, column...> /*all*/) RECTIFIER_INLINED {
    (put(column, combine<winograd::column_terms(matrix, column)>(values)), ...);
  }(std::make_integer_sequence<int, terms_of<matrix>>());
}

template <const auto& matrix>
HWY_INLINE void contract_line(const float* in, int64_t in_stride, float* out, int64_t out_stride) {
  contract_line<matrix>(in, in_stride, [&](int row, Vector value) RECTIFIER_INLINED {
    store(value, out + row * out_stride);
  });
}

}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
