#include "backend/cpu/simd/norms.h"

#include <algorithm>

#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/norms.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must come after it.
#include "backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

// A vector of channels is followed down this many pixels while its numbers are in registers.
constexpr int block_pixels = 8;

/// Calls `visit(first element, pixels, channel, count)` for each vector of each block of pixels.
/// The hardware does not foresee that order, so the block after next is fetched meanwhile.
template <class T, class Visit>
HWY_INLINE void for_each_block(const NormRun& run, const Visit& visit) {
  const int64_t block = int64_t{block_pixels} * run.channels;
  const T* maps = RECTIFIER_AS(T, run.maps);
  const T* gradients = RECTIFIER_AS(T, run.gradients);
  constexpr int line = 64 / sizeof(T);
  for (int64_t pixel = 0; pixel < run.pixels; pixel += block_pixels) {
    const int64_t start = pixel * run.channels;
    const auto pixels = static_cast<int>(std::min<int64_t>(block_pixels, run.pixels - pixel));
    const bool fetches = pixel + 3 * block_pixels <= run.pixels;
    int c = 0;
    for (; c + lanes <= run.channels; c += lanes) {
      for (int64_t i = c * block_pixels; fetches && i < (c + lanes) * block_pixels; i += line) {
        __builtin_prefetch(maps + start + 2 * block + i);
        if (gradients != nullptr) __builtin_prefetch(gradients + start + 2 * block + i);
      }
      visit(start + c, pixels, c, lanes);
    }
    if (c < run.channels) visit(start + c, pixels, c, run.channels - c);
  }
}

HWY_INLINE Vector load_or_zero(const float* values, int channel, int count) {
  return values == nullptr ? hn::Zero(floats) : load(values + channel, count);
}

HWY_FLATTEN void add_sums(const NormRun& given, float* sums, float* products) {
  const NormRun run = given;  // stores may alias the argument
  with_type(run.maps.type, [&]<class T>() HWY_ATTR {
    const T* maps = RECTIFIER_AS(T, run.maps);
    const T* gradients = RECTIFIER_AS(T, run.gradients);
    for_each_block<T>(run, [&](int64_t at, int pixels, int c, int count) HWY_ATTR {
      const Vector centre = load_or_zero(run.centres, c, count);
      Vector sum = hn::Zero(floats);
      Vector product = hn::Zero(floats);
      for (int pixel = 0; pixel < pixels; ++pixel, at += run.channels) {
        const Vector x = hn::Sub(load(maps + at, count), centre);
        const Vector v = gradients == nullptr ? x : load(gradients + at, count);
        sum = hn::Add(sum, v);
        product = hn::MulAdd(v, x, product);
      }
      store(hn::Add(load(sums + c, count), sum), sums + c, count);
      if (products != nullptr)
        store(hn::Add(load(products + c, count), product), products + c, count);
    });
  });
}

HWY_FLATTEN void combine(const NormRun& given, const NormLine& given_line, Rows result) {
  const NormRun run = given;
  const NormLine line = given_line;
  with_type(run.maps.type, [&]<class T>() HWY_ATTR {
    const T* maps = RECTIFIER_AS(T, run.maps);
    const T* gradients = RECTIFIER_AS(T, run.gradients);
    for_each_block<T>(run, [&](int64_t at, int pixels, int c, int count) HWY_ATTR {
      const Vector centre = load_or_zero(run.centres, c, count);
      const Vector own = load_or_zero(line.own, c, count);
      const Vector slope = load_or_zero(line.slopes, c, count);
      const Vector offset = load_or_zero(line.offsets, c, count);
      for (int pixel = 0; pixel < pixels; ++pixel, at += run.channels) {
        Vector value = hn::MulAdd(hn::Sub(load(maps + at, count), centre), slope, offset);
        if (gradients != nullptr) value = hn::MulAdd(load(gradients + at, count), own, value);
        store(value, RECTIFIER_AS(T, result) + at, count);
      }
    });
  });
}

NormRoutines routines() { return {add_sums, combine}; }

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

NormRoutines norm_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, routines)(); }

}  // namespace rectifier::backend::cpu
#endif
