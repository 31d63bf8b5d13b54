#include "backend/cpu/simd/windows.h"

#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must come after it.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint8_t, decltype(floats)> bytes;

/// Pools the window at `x`. A `known` size, for a whole window, unrolls the loops.
template <int known, bool wins, class T>
HWY_INLINE void pool_window(const PoolRow& row, int x, int height, int width) {
  if constexpr (known > 0) height = width = known;
  const int left = x * row.pool.stride - row.pool.pad;
  const int64_t corner = std::max(left, 0) * row.input_stride;
  const int first_place = row.rows_above * row.pool.size + std::max(-left, 0);
  const int divisor = (height + row.counted_rows) * pooled_count(row.pool, left, row.input_width);
  const int64_t place = x * row.output.stride;
  T* output = RECTIFIER_AS(T, row.output) + place;
  for (int c = 0; c < row.channels; c += lanes) {
    Vector result = load(row.inputs[0] + corner + c);
    Vector sum = hn::Zero(floats);
    Integers winner = hn::Zero(integers);
    _Pragma("GCC unroll 3") for (int dy = 0; dy < height; ++dy) {
      _Pragma("GCC unroll 3") for (int dx = 0; dx < width; ++dx) {
        const Vector value = load(row.inputs[dy] + corner + dx * row.input_stride + c);
        const Mask better = hn::Gt(value, result);
        result = hn::Max(result, value);
        sum = hn::Add(sum, value);
        winner = hn::IfThenElse(hn::RebindMask(integers, better),
                                hn::Set(integers, dy * row.pool.size + dx), winner);
      }
    }
    // A maximum may lose a NaN, but the sum does not.
    result = row.pool.kind == model::PoolKind::max
                 ? hn::IfThenElse(hn::IsNaN(sum), sum, result)
                 : hn::Div(sum, splat(static_cast<float>(divisor)));
    store(result, output + c, row.channels - c);
    if (!wins || row.winners == nullptr) continue;
    winner = hn::Add(winner, hn::Set(integers, first_place));
    store_some(hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<decltype(floats)>(), winner)),
               bytes, row.winners + place + c, row.channels - c);
  }
}

void pool(const PoolRow& given) {
  const PoolRow row = given;  // stores may alias the argument
  const bool wins = row.winners != nullptr;
  with_type(row.output.type, [&]<class T>() HWY_ATTR {
    for (int x = 0; x < row.output_width; ++x) {
      const int left = x * row.pool.stride - row.pool.pad;
      const int width = std::min(left + row.pool.size, row.input_width) - std::max(left, 0);
      if (width == 2 && row.input_rows == 2) {
        wins ? pool_window<2, true, T>(row, x, 2, 2) : pool_window<2, false, T>(row, x, 2, 2);
      } else if (width == 3 && row.input_rows == 3) {
        wins ? pool_window<3, true, T>(row, x, 3, 3) : pool_window<3, false, T>(row, x, 3, 3);
      } else {
        pool_window<0, true, T>(row, x, row.input_rows, width);
      }
    }
  });
}

/// The maxima alone, four whole vectors at a time so that none waits for another. Returns where it
/// stopped.
template <class T>
HWY_INLINE int wide_maxima(const Bin& bin, float* maxima) {
  constexpr int64_t wide = 4;
  int c = 0;
  for (; c + wide * lanes <= bin.channels; c += wide * lanes) {
    Vector best[wide];
    Vector sums[wide];
    RECTIFIER_UNROLL
    for (int v = 0; v < wide; ++v) {
      best[v] = hn::Neg(hn::Inf(floats));
      sums[v] = hn::Zero(floats);
    }
    for (int64_t y = bin.top; y < bin.bottom; ++y) {
      const T* pixel = RECTIFIER_AS(T, bin.map) + (y * bin.width + bin.left) * bin.map.stride + c;
      for (int x = bin.left; x < bin.right; ++x, pixel += bin.map.stride) {
        RECTIFIER_UNROLL
        for (int64_t v = 0; v < wide; ++v) {
          const Vector value = load(pixel + v * lanes);
          best[v] = hn::Max(best[v], value);
          sums[v] = hn::Add(sums[v], value);
        }
      }
    }
    RECTIFIER_UNROLL
    for (int64_t v = 0; v < wide; ++v)
      store(hn::IfThenElse(hn::IsNaN(sums[v]), sums[v], best[v]), maxima + c + v * lanes);
  }
  return c;
}

void bin_maxima(const Bin& given, float* maxima, int32_t* places) {
  const Bin bin = given;
  with_type(bin.map.type, [&]<class T>() HWY_ATTR {
    for (int c = places == nullptr ? wide_maxima<T>(bin, maxima) : 0; c < bin.channels;
         c += lanes) {
      const T* channel = RECTIFIER_AS(T, bin.map) + c;
      Vector best = hn::Neg(hn::Inf(floats));
      Vector sum = hn::Zero(floats);
      Integers place = hn::Set(integers, bin.top * bin.width + bin.left);
      for (int y = bin.top; y < bin.bottom; ++y) {
        for (int pixel = y * bin.width + bin.left; pixel < y * bin.width + bin.right; ++pixel) {
          const Vector value = load(channel + pixel * bin.map.stride, bin.channels - c);
          place = hn::IfThenElse(hn::RebindMask(integers, hn::Gt(value, best)),
                                 hn::Set(integers, pixel), place);
          best = hn::Max(best, value);
          sum = hn::Add(sum, value);
        }
      }
      store(hn::IfThenElse(hn::IsNaN(sum), sum, best), maxima + c);
      if (places != nullptr) hn::StoreU(place, integers, places + c);
    }
  });
}

void unpool(const UnpoolRow& given) {
  const UnpoolRow row = given;
  with_type(row.gradient.type, [&]<class T>() HWY_ATTR {
    for (int64_t x = 0; x < row.output_width; ++x) {
      const auto left = static_cast<int>(x * row.pool.stride) - row.pool.pad;
      const int first = std::max(-left, 0);
      const int width = std::min(row.pool.size, row.input_width - left);
      const int divisor = row.window_height * pooled_count(row.pool, left, row.input_width);
      const Vector share = splat(1.0F / static_cast<float>(divisor));
      for (int c = 0; c < row.channels; c += lanes) {
        const int64_t place = x * row.gradient.stride + c;
        const Vector gradient = load(RECTIFIER_AS(T, row.gradient) + place, row.channels - c);
        const Integers winner =
            row.winners == nullptr
                ? hn::Zero(integers)
                : hn::PromoteTo(integers, load_some(bytes, row.winners + place, row.channels - c));
        float* spread = row.spread + (left + first) * row.spread_stride + c;
        for (int dx = first; dx < width; ++dx, spread += row.spread_stride) {
          const auto won = hn::Eq(winner, hn::Set(integers, row.window_row * row.pool.size + dx));
          const Vector passed = row.winners == nullptr
                                    ? hn::Mul(gradient, share)
                                    : hn::IfThenElseZero(hn::RebindMask(floats, won), gradient);
          store(hn::Add(load(spread), passed), spread);
        }
      }
    }
  });
}

/// Takes as many of each patch's vectors from `first` on as make whole groups of `count`, and
/// returns where it stopped.
template <int count>
HWY_INLINE size_t add_patch_vectors(const WinningPatches& row, size_t first) {
  for (; first + count <= row.vectors.size(); first += count) {
    const int64_t* offsets = &row.vectors[first];
    for (int64_t filter = 0; filter < row.filters; ++filter) {
      float* target = row.sums + (filter * row.vectors.size() + first) * lanes;
      Vector sums[count];
      RECTIFIER_UNROLL
      for (int64_t v = 0; v < count; ++v) sums[v] = load(target + v * lanes);
      for (int64_t x = 0, index = filter; x < row.windows; ++x, index += row.filters) {
        const float* patch = row.band + x * row.window_stride + row.places[row.winners[index]];
        const Vector gradient = splat(row.gradient[index]);
        RECTIFIER_UNROLL
        for (int v = 0; v < count; ++v)
          sums[v] = hn::MulAdd(gradient, load(patch + offsets[v]), sums[v]);
      }
      RECTIFIER_UNROLL
      for (int64_t v = 0; v < count; ++v) store(sums[v], target + v * lanes);
    }
  }
  return first;
}

void add_winning_patches(const WinningPatches& given) {
  const WinningPatches row = given;
  const size_t done =
      add_patch_vectors<3>(row, add_patch_vectors<6>(row, add_patch_vectors<12>(row, 0)));
  add_patch_vectors<1>(row, add_patch_vectors<2>(row, done));
}

/// Calls `visit(place in the row, place in the work buffers, count)` for each vector of each group.
template <class Visit>
HWY_INLINE void for_each_vector(const LrnRow& row, int pixels, const Visit& visit) {
  const int64_t groups = row.lrn.groups;
  const auto size = static_cast<int>(row.channels / groups);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t place = pixel * row.stride + group * size;
      const int64_t work = (pixel * groups + group) * row.group_stride;
      int c = 0;
      for (; c + lanes <= size; c += lanes) visit(place + c, work + c, lanes);
      if (c < size) visit(place + c, work + c, size - c);
    }
  }
}

HWY_INLINE Vector window_sum(const float* centre, int size) {
  Vector sum = load(centre);
  if (size == 5) {
    return hn::Add(hn::Add(sum, hn::Add(load(centre - 2), load(centre - 1))),
                   hn::Add(load(centre + 1), load(centre + 2)));
  }
  for (int offset = 1; offset <= size / 2; ++offset) {
    sum = hn::Add(sum, hn::Add(load(centre - offset), load(centre + offset)));
  }
  return sum;
}

struct Powers {
  Vector factor;      ///< base^-beta
  Vector reciprocal;  ///< 1 / base
};

HWY_INLINE Powers powers(const model::Lrn& lrn, Vector squares) {
  const Vector base = hn::MulAdd(splat(lrn.alpha), squares, splat(lrn.k));
  if (lrn.beta != 0.75F) {
    return {hn::Exp(floats, hn::Mul(splat(-lrn.beta), hn::Log(floats, base))),
            hn::Div(splat(1), base)};
  }
  // root = base^(-1/4) from two estimates, then Newton's method. NEON's estimates have fewer bits.
  const Vector inverse_sqrt = hn::ApproximateReciprocalSqrt(base);
  Vector root = hn::Mul(inverse_sqrt, hn::ApproximateReciprocalSqrt(inverse_sqrt));
  for (int round = 0; round < (HWY_ARCH_X86 ? 1 : 2); ++round) {
    const Vector square = hn::Mul(root, root);
    root = hn::Mul(
        root, hn::NegMulAdd(hn::Mul(base, square), hn::Mul(square, splat(0.25F)), splat(1.25F)));
  }
  const Vector square = hn::Mul(root, root);
  return {hn::Mul(square, root), hn::Mul(square, square)};
}

// Each pass covers all the pixels before the next reads it back at odd offsets, which would stall
// on stores that are still in flight.

HWY_INLINE void square_all(const LrnRow& row, int pixels, const float* values) {
  for_each_vector(row, pixels, [&](int64_t place, int64_t work, int count) HWY_ATTR {
    const Vector value = load(values + place, count);
    store(hn::Mul(value, value), row.work[0] + work, count);
  });
}

HWY_FLATTEN void lrn(const LrnRow& given, int pixels, float* values) {
  const LrnRow row = given;
  square_all(row, pixels, values);
  for_each_vector(row, pixels, [&](int64_t place, int64_t work, int count) HWY_ATTR {
    const Vector factor = powers(row.lrn, window_sum(row.work[0] + work, row.lrn.size)).factor;
    store(hn::Mul(load(values + place, count), factor), values + place, count);
  });
}

/// da[c] = db[c] f[c] - 2 alpha beta a[c] * sum over c's window of db a f / base
HWY_FLATTEN void lrn_gradient(const LrnRow& given, int pixels, const float* values,
                              float* gradient) {
  const LrnRow row = given;
  square_all(row, pixels, values);
  for_each_vector(row, pixels, [&](int64_t place, int64_t work, int count) HWY_ATTR {
    const auto [factor, reciprocal] = powers(row.lrn, window_sum(row.work[0] + work, row.lrn.size));
    const Vector direct = hn::Mul(load(gradient + place, count), factor);
    store(direct, gradient + place, count);
    store(hn::Mul(direct, hn::Mul(load(values + place, count), reciprocal)), row.work[1] + work,
          count);
  });
  const Vector weight = splat(2 * row.lrn.alpha * row.lrn.beta);
  for_each_vector(row, pixels, [&](int64_t place, int64_t work, int count) HWY_ATTR {
    store(
        hn::NegMulAdd(hn::Mul(weight, load(values + place, count)),
                      window_sum(row.work[1] + work, row.lrn.size), load(gradient + place, count)),
        gradient + place, count);
  });
}

WindowRoutines routines() {
  return {add_winning_patches, bin_maxima, pool, unpool, lrn, lrn_gradient};
}

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

WindowRoutines window_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, routines)(); }

}  // namespace rectifier::backend::cpu
#endif
