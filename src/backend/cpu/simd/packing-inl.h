// Turns f32 or bf16 matrices into the operands of products.h.
#if defined(RECTIFIER_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECTIFIER_PACKING_INL_H
#undef RECTIFIER_PACKING_INL_H
#else
#define RECTIFIER_PACKING_INL_H
#endif

#include <algorithm>

#include "backend/cpu/simd/products.h"
#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {

constexpr float packed_norm = 32700;

/// For each lane, what multiplies a vector into int16, and what multiplies it back.
struct Scaling {
  Vector factor;
  Vector scale;
};

/// `squares` holds sums of squares. Those of numbers above 1e19 or below 1e-19 leave f32's range,
/// so lanes near either end are summed again by `sum_scaled(by)`, after an exact scaling.
template <class SumScaled>
HWY_INLINE Scaling find_scaling(Vector squares, const SumScaled& sum_scaled) {
  const Mask small = hn::Lt(squares, splat(0x1p-80F));
  const Mask large = hn::Gt(squares, splat(0x1p110F));
  Vector by = splat(1);
  if (HWY_UNLIKELY(!hn::AllFalse(floats, hn::Or(small, large)))) {
    by = hn::IfThenElse(small, splat(0x1p72F), hn::IfThenElse(large, splat(0x1p-72F), by));
    // The floor keeps a zero vector's factor finite, and every scale a normal number.
    squares = sum_scaled(by);
    squares = hn::IfThenElse(hn::Lt(squares, splat(0x1p-76F)), splat(0x1p-76F), squares);
  }
  const Vector factor = hn::Mul(hn::Div(splat(packed_norm), hn::Sqrt(squares)), by);
  // For an infinity, squares - squares is NaN.
  return {factor, hn::Add(hn::Div(splat(1), factor), hn::Sub(squares, squares))};
}

HWY_INLINE Integers quantise(Vector value, Vector factor) {
#if HWY_ARCH_X86
  // The portable conversion also saturates, which the scaling makes needless.
  return hn::NearestIntInRange(integers, hn::Mul(value, factor));
#else
  return hn::NearestInt(hn::Mul(value, factor));
#endif
}

/// The sums of the squares of `size` rows from `first` on, each in lanes / size neighbouring lanes.
/// Adding neighbours as the halves are joined takes a third of the work of reducing each row alone.
template <int size, bool scaled, class T>
HWY_INLINE Vector row_squares(const T* source, int64_t stride, int first, int rows, int depth,
                              const float* by) {
  if (first >= rows) return splat(1);
  if constexpr (size == 1) {
    Vector sum = hn::Zero(floats);
    for (int k = 0; k < depth; k += lanes) {
      Vector value = load(source + first * stride + k, depth - k);
      if constexpr (scaled) value = hn::Mul(value, splat(by[first]));
      sum = hn::MulAdd(value, value, sum);
    }
    return sum;
  } else {
    const Vector low = row_squares<size / 2, scaled>(source, stride, first, rows, depth, by);
    const Vector high =
        row_squares<size / 2, scaled>(source, stride, first + size / 2, rows, depth, by);
    return hn::Add(hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low));
  }
}

template <class T>
HWY_INLINE void quantise_row(const T* row, int depth, Vector factor, int16_t* to) {
  constexpr hn::Repartition<int16_t, decltype(floats)> pairs;
  constexpr hn::Half<decltype(pairs)> singles;
  int k = 0;
  for (; k + 2 * lanes <= depth; k += 2 * lanes) {
    hn::StoreU(hn::OrderedDemote2To(pairs, quantise(load(row + k), factor),
                                    quantise(load(row + k + lanes), factor)),
               pairs, to + k);
  }
  for (; k < depth; k += lanes) {
    hn::StoreU(hn::DemoteTo(singles, quantise(load(row + k, depth - k), factor)), singles, to + k);
  }
}

/// Finds the scales of many rows before it uses any, so that the divisions overlap.
template <class T>
void pack_rows_int16(const T* source, int64_t stride, int count, int depth, Panel to,
                     int64_t scale_stride) {
  constexpr int most_rows = 64;
  HWY_ALIGN float factors[most_rows];
  HWY_ALIGN float scales[most_rows];
  for (; count > 0; count -= most_rows) {
    const int rows = std::min(count, most_rows);
    for (int first = 0; first < rows; first += lanes) {
      const Scaling scaling = find_scaling(
          row_squares<lanes, false>(source, stride, first, rows, depth, nullptr),
          [&](Vector by) HWY_ATTR {
            store(by, factors + first);
            return row_squares<lanes, true>(source, stride, first, rows, depth, factors);
          });
      store(scaling.factor, factors + first);
      store(scaling.scale, scales + first);
    }
    for (int row = 0; row < rows; ++row) {
      quantise_row(source, depth, splat(factors[row]), reinterpret_cast<int16_t*>(to.words));
      *to.scales = scales[row];
      source += stride;
      to.words += to.index_stride;
      to.scales += scale_stride;
    }
  }
}

template <class T>
HWY_INLINE Vector column_squares(const T* column, int64_t stride, int count, int depth, Vector by) {
  Vector sums[4] = {hn::Zero(floats), hn::Zero(floats), hn::Zero(floats), hn::Zero(floats)};
  const auto add = [&](Vector& sum, int k) HWY_ATTR {
    const Vector value = hn::Mul(load(column + k * stride, count), by);
    sum = hn::MulAdd(value, value, sum);
  };
  int k = 0;
  for (; k + 4 <= depth; k += 4) {
    RECTIFIER_UNROLL
    for (int i = 0; i < 4; ++i) add(sums[i], k + i);
  }
  for (; k < depth; ++k) add(sums[0], k);
  return hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
}

template <class T>
void pack_columns_int16(const T* source, int64_t stride, int count, int depth, Panel to) {
  const Integers low_half = hn::Set(integers, 0xFFFF);
  for (int first = 0; first < count; first += lanes) {
    const T* column = source + first;
    const int width = count - first;
    const auto squares = [&](Vector by)
                             HWY_ATTR { return column_squares(column, stride, width, depth, by); };

    const auto [factor, scale] = find_scaling(squares(splat(1)), squares);
    store(scale, to.scales + first);
    Word* word = to.words + first;
    for (int k = 0; k < depth; k += 2, word += to.step_stride) {
      const Integers even = quantise(load(column + k * stride, width), factor);
      const Integers odd = k + 1 < depth ? quantise(load(column + (k + 1) * stride, width), factor)
                                         : hn::Zero(integers);
      store(hn::BitCast(floats, hn::OrAnd(hn::ShiftLeft<16>(odd), even, low_half)), word);
    }
  }
}

/// Copies `rows` x `columns` as f32, with zeros up to a whole vector.
template <class T>
void copy_padded(const T* source, int64_t stride, int rows, int columns, float* to,
                 int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; column += lanes) {
      store(load(source + row * stride + column, columns - column), to + row * to_stride + column);
    }
  }
}

template <bool int16>
void pack_rows(Rows source, int count, int depth, Panel to, int64_t scale_stride) {
  with_type(source.type, [&]<class T>() HWY_ATTR {
    const T* from = RECTIFIER_AS(T, source);
    if constexpr (int16) {
      pack_rows_int16(from, source.stride, count, depth, to, scale_stride);
    } else {
      copy_padded(from, source.stride, count, depth, to.words, to.index_stride);
    }
  });
}

template <bool int16>
void pack_columns(Rows source, int count, int depth, Panel to) {
  with_type(source.type, [&]<class T>() HWY_ATTR {
    const T* from = RECTIFIER_AS(T, source);
    if constexpr (int16) {
      pack_columns_int16(from, source.stride, count, depth, to);
    } else {
      copy_padded(from, source.stride, depth, count, to.words, to.step_stride);
    }
  });
}

}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
