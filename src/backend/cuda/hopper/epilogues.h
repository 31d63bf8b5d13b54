#pragma once

#include "backend/cuda/kernels/norm.h"

// Each of these takes 8 channels of one of a tile's pixels to what is stored, given the same
// channels of the maps beside it. It is made anew for each run of images. Zeros add nothing to the
// sums.
namespace rectifier::backend::cuda::hopper {

using Vector = Packed<Bf16, wide>;
using Rectifier = Activation<Bf16, wide, Curves::rectifiers>;

template <int SideCount, bool HasSums>
struct EpilogueBase {
  using Sides = SideVectors<Bf16, wide, SideCount>;
  static constexpr bool has_sums = HasSums;

  Sums<wide> sums;

  RECTIFIER_INLINE Sums<wide> total() const { return sums; }
};

struct Unchanged : EpilogueBase<0, false> {
  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& /*sides*/,
                                     int /*pixel*/) const {
    return product;
  }
};

struct Rectified : EpilogueBase<0, false> {
  const Rectifier& rectifier;

  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& /*sides*/,
                                     int /*pixel*/) const {
    return pack<Bf16>(rectifier.forward(product.floats()));
  }
};

struct Added : EpilogueBase<1, false> {
  Activation<Bf16, wide, Curves::fixed_slope> rectifier;

  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& addend,
                                     int /*pixel*/) const {
    return pack<Bf16>(rectifier.forward(product.floats() + addend.at[0].floats()));
  }
};

/// Where a mean is so large that these sums lose the variance, so has bf16.
struct Measured : EpilogueBase<0, true> {
  int present_pixels;

  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& /*sides*/, int pixel) {
    if (pixel < present_pixels) sums.add(product.floats(), product.floats());
    return product;
  }
};

struct RectifierGradient : EpilogueBase<1, true> {
  const Rectifier& rectifier;

  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& saved, int /*pixel*/) {
    return pack<Bf16>(rectifier.backward_from_output(saved.at[0].floats(), product.floats(), sums));
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): kernels know the exact type
  RECTIFIER_INLINE Sums<wide> total() const {
    Sums<wide> rescaled = sums;
    rectifier.rescale(rescaled);
    return rescaled;
  }
};

template <Branches branches>
struct Gated : EpilogueBase<Gate<Bf16, wide, branches>::Sides::count, true> {
  using Sides = typename Gate<Bf16, wide, branches>::Sides;

  Gate<Bf16, wide, branches> gate;

  RECTIFIER_INLINE Vector operator()(const Vector& product, const Sides& sides, int /*pixel*/) {
    const Floats<wide> gradient = gate(product.floats(), sides);
    this->sums.add(gradient, gate.centred(sides));
    return pack<Bf16>(gradient);
  }
};

}  // namespace rectifier::backend::cuda::hopper
