#include "backend/cpu/simd/bands.h"

#include <algorithm>

#include "backend/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/bands.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd/packing-inl.h"
#include "backend/cpu/simd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {
namespace {

template <const auto& matrix>
void expand(const float* in, float* out, int64_t stride, int64_t length) {
  for (int64_t i = 0; i < length; i += lanes) {
    Vector column[terms_of<matrix>];
    RECTIFIER_UNROLL
    for (int row = 0; row < terms_of<matrix>; ++row) column[row] = load(in + row * stride + i);
    expand_line<matrix>(column, out + i, stride);
  }
}

template <const auto& matrix>
void contract(const float* in, int pixels, int channels, float* const* out, int64_t pixel_stride) {
  float* rows[terms_of<matrix>];
  std::copy_n(out, terms_of<matrix>, rows);
  for (int64_t pixel = 0; pixel < pixels; ++pixel, in += band_points * max_slab) {
    for (int c = 0; c < channels; c += lanes) {
      contract_line<matrix>(in + c, max_slab, [&](int row, Vector value) RECTIFIER_INLINED {
        store(value, rows[row] + pixel * pixel_stride + c);
      });
    }
  }
}

/// At least the sum of the squares in any window, or NaN. A window lies within two neighbouring
/// groups of vectors, and each lane's share of it is at most that lane's largest.
HWY_NOINLINE Vector window_squares(const float* row, int64_t length, int window, Vector by) {
  const int64_t group = (window + lanes - 1) / lanes * lanes;
  Vector before = hn::Zero(floats);
  Vector largest = before;
  Vector poison = before;
  for (int64_t start = 0; start < length; start += group) {
    Vector sum = hn::Zero(floats);
    for (int64_t i = start; i < std::min(start + group, length); i += lanes) {
      const Vector value = hn::Mul(load(row + i), by);
      sum = hn::MulAdd(value, value, sum);
    }
    largest = hn::Max(largest, hn::Add(before, sum));
    poison = hn::Add(poison, sum);  // a maximum may lose a NaN
    before = sum;
  }
  return hn::SumOfLanes(floats, hn::IfThenElse(hn::IsNaN(poison), poison, largest));
}

float pack(const float* row, int64_t length, int window, Word* to) {
  const auto squares = [&](Vector by) HWY_ATTR { return window_squares(row, length, window, by); };
  const Scaling scaling = find_scaling(squares(splat(1)), squares);
  quantise_row(row, static_cast<int>(length), scaling.factor, to);
  return hn::GetLane(scaling.scale);
}

template <int taps>
BandRoutines routines() {
  constexpr int outputs = band_points + 1 - taps;
  return {outputs,
          taps,
          expand<input_matrix<band_points>>,
          expand<filter_matrix<band_points, taps>>,
          contract<output_matrix<band_points, outputs>>,
          pack};
}

std::vector<BandRoutines> all_routines() { return {routines<3>(), routines<4>(), routines<5>()}; }

}  // namespace
}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rectifier::backend::cpu {

std::vector<BandRoutines> band_routines(Isa isa) { return RECTIFIER_FOR_ISA(isa, all_routines)(); }

}  // namespace rectifier::backend::cpu
#endif
