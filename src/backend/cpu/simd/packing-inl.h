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

constexpr hn::Repartition<uint16_t, decltype(floats)> half_words;

/// The low half of each lane is the nearest int16: adding 1.5 * 2^23 leaves no room for a fraction.
HWY_INLINE Integers quantise(Vector value, Vector factor) {
  return hn::BitCast(integers, hn::MulAdd(value, factor, splat(0x1.8p23F)));
}

/// Words of what quantise() gave for two neighbours along the depth.
HWY_INLINE Vector pair_up(Integers even, Integers odd) {
  return hn::BitCast(floats, hn::OrAnd(hn::ShiftLeft<16>(odd), even, hn::Set(integers, 0xFFFF)));
}

/// Loads up to two vectors of elements in whichever order is cheapest: f32 as they lie, bf16 as the
/// even and the odd ones.
HWY_INLINE void load_two(const float* from, int count, Vector& first, Vector& second) {
  first = load(from, count);
  second = count > lanes ? load(from + lanes, count - lanes) : hn::Zero(floats);
}

HWY_INLINE void load_two(const Bf16* from, int count, Vector& first, Vector& second) {
  const auto* bits = reinterpret_cast<const uint16_t*>(from);
  const Integers both =
      hn::BitCast(integers, count >= 2 * lanes ? hn::LoadU(half_words, bits)
                                               : hn::LoadN(half_words, bits, count));
  first = hn::BitCast(floats, hn::ShiftLeft<16>(both));
  second = hn::BitCast(floats, hn::And(both, hn::Set(integers, ~0xFFFF)));
}

/// The words, in their elements' order, of two vectors that load_two() took from a T.
template <class T>
HWY_INLINE Vector join_two(Integers first, Integers second) {
  if constexpr (std::is_same_v<T, Bf16>) return pair_up(first, second);
  return hn::BitCast(floats, hn::ConcatEven(half_words, hn::BitCast(half_words, second),
                                            hn::BitCast(half_words, first)));
}

/// Lane i is the sum of the lanes of `vector(i)`. Adding neighbours as the halves are joined takes
/// a third of the work of reducing each vector alone.
template <int size = lanes, class VectorOf>
HWY_INLINE Vector lane_sums(const VectorOf& vector, int first = 0) {
  if constexpr (size == 1) {
    return vector(first);
  } else {
    const Vector low = lane_sums<size / 2>(vector, first);
    const Vector high = lane_sums<size / 2>(vector, first + size / 2);
    return hn::Add(hn::ConcatEven(floats, high, low), hn::ConcatOdd(floats, high, low));
  }
}

template <bool scaled, class T>
HWY_INLINE Vector row_squares(const T* row, int depth, Vector by) {
  Vector sums[2] = {hn::Zero(floats), hn::Zero(floats)};
  for (int k = 0; k < depth; k += 2 * lanes) {
    Vector values[2];
    load_two(row + k, depth - k, values[0], values[1]);
    RECTIFIER_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Vector value = scaled ? hn::Mul(values[half], by) : values[half];
      sums[half] = hn::MulAdd(value, value, sums[half]);
    }
  }
  return hn::Add(sums[0], sums[1]);
}

template <class T>
HWY_INLINE void quantise_row(const T* row, int depth, Vector factor, Word* to) {
  for (int k = 0; k < depth; k += 2 * lanes) {
    Vector first;
    Vector second;
    load_two(row + k, depth - k, first, second);
    store(join_two<T>(quantise(first, factor), quantise(second, factor)), to + k / 2);
  }
}

/// Finds the scales of a vector's worth of rows at once.
template <class T>
void pack_rows_int16(const T* source, int64_t stride, int count, int depth, Panel to) {
  HWY_ALIGN float factors[lanes];
  HWY_ALIGN float sums[lanes][lanes];
  for (int first = 0; first < count; first += lanes, source += lanes * stride) {
    const int rows = std::min(count - first, lanes);
    const auto squares = [&](auto scaled, Vector by) HWY_ATTR {
      store(by, factors);
      for (int row = 0; row < lanes; ++row) {
        store(row < rows ? row_squares<decltype(scaled)::value>(source + row * stride, depth,
                                                                splat(factors[row]))
                         : splat(1),
              sums[row]);
      }
      return lane_sums([&](int row) RECTIFIER_INLINED { return load(sums[row]); });
    };
    const Scaling scaling =
        find_scaling(squares(std::false_type(), splat(1)),
                     [&](Vector by) HWY_ATTR { return squares(std::true_type(), by); });
    store(scaling.factor, factors);
    store(scaling.scale, to.scales + first, rows);
    for (int row = 0; row < rows; ++row) {
      quantise_row(source + row * stride, depth, splat(factors[row]),
                   to.words + (first + row) * to.index_stride);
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
      store(pair_up(even, odd), word);
    }
  }
}

/// Gives the scale. `to` gets whole vectors, and a column's correction (see steps_of).
template <bool left, class T>
HWY_INLINE float quantise_bytes(const T* values, int depth, Word* to) {
  constexpr float most = 127;
  constexpr hn::Rebind<uint8_t, decltype(floats)> bytes;
  Vector largest = splat(0x1p-100F);
  for (int k = 0; k < depth; k += lanes)
    largest = hn::Max(largest, hn::Abs(load(values + k, depth - k)));
  largest = hn::MaxOfLanes(floats, largest);
  const Vector factor = hn::Div(splat(most), largest);
  Integers sum = hn::Zero(integers);
  for (int k = 0; k < depth; k += lanes) {
    const Integers numbers = hn::NearestInt(hn::Mul(load(values + k, depth - k), factor));
    sum = hn::Add(sum, numbers);
    const auto stored = hn::BitCast(hn::RebindToUnsigned<decltype(floats)>(),
                                    hn::Add(numbers, hn::Set(integers, left ? 128 : 0)));
    hn::StoreU(hn::TruncateTo(bytes, stored), bytes, reinterpret_cast<uint8_t*>(to) + k);
  }
  if constexpr (!left) {
    const Integers correction = hn::Mul(hn::SumOfLanes(integers, sum), hn::Set(integers, -128));
    store(hn::BitCast(floats, correction), to + steps_of(depth, 4) - 1, 1);
  }
  return hn::GetLane(largest) / most;
}

template <bool left>
void pack_bytes(Rows source, int count, int depth, Panel to) {
  with_type(source.type, [&]<class T>() HWY_ATTR {
    for (int64_t row = 0; row < count; ++row) {
      to.scales[row] = quantise_bytes<left>(RECTIFIER_AS(T, source) + row * source.stride, depth,
                                            to.words + row * to.index_stride);
    }
  });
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
void pack_rows(Rows source, int count, int depth, Panel to) {
  with_type(source.type, [&]<class T>() HWY_ATTR {
    const T* from = RECTIFIER_AS(T, source);
    if constexpr (int16) {
      pack_rows_int16(from, source.stride, count, depth, to);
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

/// Each round interleaves the upper rows with the lower ones, which moves one bit of the row's
/// number into the column's.
HWY_INLINE void transpose_square(Vector (&rows)[lanes]) {
  RECTIFIER_UNROLL
  for (int round = 1; round < lanes; round *= 2) {
    Vector mixed[lanes];
    RECTIFIER_UNROLL
    for (int i = 0; i < lanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(floats, rows[i], rows[i + lanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(floats, rows[i], rows[i + lanes / 2]);
    }
    RECTIFIER_UNROLL
    for (int i = 0; i < lanes; ++i) rows[i] = mixed[i];
  }
}

/// `pack` makes rows, which are then turned.
template <int depth_per_word, auto pack>
void pack_transposed(Rows source, int count, int depth, Panel to) {
  constexpr int stride = steps_of(block_depth(depth_per_word), depth_per_word);
  const int steps = steps_of(depth, depth_per_word);
  HWY_ALIGN Word staged[lanes * stride];
  for (int first = 0; first < count; first += lanes) {
    const int rows = std::min(lanes, count - first);
    if (rows < lanes) std::fill_n(staged, lanes * stride, 0.0F);
    store(hn::Zero(floats), to.scales + first);
    pack(source.at(first), rows, depth, {staged, to.scales + first, stride});
    for (int step = 0; step < steps; step += lanes) {
      Vector square[lanes];
      RECTIFIER_UNROLL
      for (int i = 0; i < lanes; ++i) square[i] = load(staged + i * stride + step);
      transpose_square(square);
      Word* words = to.words + step * to.step_stride + first;
      RECTIFIER_UNROLL
      for (int i = 0; i < lanes; ++i, words += to.step_stride) {
        if (step + i < steps) store(square[i], words);
      }
    }
  }
}

}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
