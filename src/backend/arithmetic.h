#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"
#include "base/random.h"
#include "model/layers.h"

// The rules that every back end must follow to the bit, since a later operation depends on them.
namespace rectifier::backend {

/// Dropout draws 16 bits an element: one block serves elements 8 * group to 8 * group + 7 of the
/// tail's output for the sample with that draw. Bit i of the result is set if element i is kept.
RECTIFIER_PORTABLE inline uint32_t dropout_keeps(uint64_t seed, uint32_t layer, uint64_t draw,
                                                 uint32_t group, float rate) {
  const RandomBits bits = random_block(seed, Purpose::dropout, draw, layer, group);
  const auto threshold = static_cast<uint32_t>(rate * 65536.0F);
  uint32_t keeps = 0;
  for (int i = 0; i < 8; ++i) {
    keeps |= static_cast<uint32_t>((bits.word[i / 2] >> (i % 2 * 16) & 0xFFFFU) >= threshold) << i;
  }
  return keeps;
}

// PReLU's backward pass needs its input y, which f(y) does not give when the slope a is zero or
// negative. Keeping both maps would double the memory, so with Saved::output the forward pass makes
// f(y) invertible:
//  - it uses invertible_slope(a), which changes f(y) by at most 1e-12 * y;
//  - in channels with a < 0, the last bit of the stored value says whether y <= 0 (mark_branch).
//    Max pooling compares the marked values.
// The backward pass then has y <= 0 where the bit is set (a < 0) or f(y) <= 0 (a >= 0), and there
// y = f(y) / invertible_slope(a).

constexpr float smallest_slope = 0x1p-40F;

RECTIFIER_PORTABLE inline float invertible_slope(float slope) {
  if (slope > -smallest_slope && slope < smallest_slope) {
    return slope < 0 ? -smallest_slope : smallest_slope;
  }
  return slope;
}

/// The last stored bit within an f32's bits, for each activation type.
constexpr uint32_t last_bit_f32 = 1;
constexpr uint32_t last_bit_bf16 = 1U << 16;

/// The bits of the nearest storable value whose last bit equals `negative`. For finite values only:
/// a NaN or an infinity is stored unmarked.
template <class Bits>
RECTIFIER_PORTABLE Bits mark_branch(Bits bits, bool negative, Bits last_bit) {
  const Bits kept = ~(2 * last_bit - 1);
  return negative ? (bits & kept) | last_bit : (bits + last_bit) & kept;
}

/// Undoes the bias of a moving average that started at 0. Steps count from 0.
RECTIFIER_PORTABLE inline float adam_correction(float momentum, int64_t step) {
  return static_cast<float>(1 / (1 - pow(double{momentum}, static_cast<double>(step + 1))));
}

/// A weight average forgets quickly at first, so that it does not remember the initial weights.
RECTIFIER_PORTABLE inline float averaging_momentum(float momentum, int64_t step) {
  return fminf(momentum, static_cast<float>(step) / static_cast<float>(step + 10));
}

/// What Clip gives for the sum of the gradients' squares.
RECTIFIER_PORTABLE inline double clip_factor(float limit, double squares) {
  if (limit == 0) return sqrt(squares);
  const double share = limit / (sqrt(squares) + 1e-6);
  return share > 1 ? 1 : share;
}

/// What an average pool divides by along one side, for the window that starts at `start`.
RECTIFIER_PORTABLE inline int pooled_count(const model::Pool& pool, int start, int length) {
  const int margin = pool.counts_pad ? pool.pad : 0;
  const int end = start + pool.size;
  return (end < length + margin ? end : length + margin) - (start > -margin ? start : -margin);
}

/// Along a side of `length`, bin `bin` of `bins` in a pyramid covers [bin_begin, bin_end).
RECTIFIER_PORTABLE inline int bin_begin(int bin, int bins, int length) {
  return bin * length / bins;
}
RECTIFIER_PORTABLE inline int bin_end(int bin, int bins, int length) {
  return ((bin + 1) * length + bins - 1) / bins;
}

/// The source pixels [begin, end) that one input pixel is resampled from along one axis (see
/// Sample). It is empty if the pixel lies outside the image. Weights must be divided by their sum.
struct Taps {
  int begin = 0;
  int end = 0;
  float centre = 0;
  float radius = 1;

  RECTIFIER_PORTABLE Taps(float corner, float step, int index, int length)
      : centre(fmaf(static_cast<float>(index) + 0.5F, step, corner)), radius(fmaxf(step, 1)) {
    if (centre < 0 || centre >= static_cast<float>(length)) return;
    begin = static_cast<int>(fmaxf(floorf(centre - radius + 0.5F), 0));
    end = static_cast<int>(fminf(ceilf(centre + radius - 0.5F), static_cast<float>(length)));
  }

  RECTIFIER_PORTABLE float weight(int source) const {
    return fmaxf(1 - fabsf(static_cast<float>(source) + 0.5F - centre) / radius, 0);
  }
};

}  // namespace rectifier::backend
