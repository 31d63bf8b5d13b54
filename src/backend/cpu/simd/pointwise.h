#pragma once

#include <cstdint>

#include "backend/cpu/simd/isa.h"
#include "backend/cpu/simd/rows.h"
#include "model/layers.h"

// Stages that treat each element alone, over a few pixels that are or will be in the cache.
namespace rectifier::backend::cpu {

/// y = x * scale + bias, and an activation. The arrays are by channel and can be read a vector past
/// their end.
/// Every rectifier, and the identity, is "multiply by the slope where y <= 0".
struct Unit {
  model::ActivationKind kind = model::ActivationKind::identity;
  const float* scales = nullptr;  ///< 1 but for a fused norm, so the backward pass ignores them
  const float* bias = nullptr;
  const float* slopes = nullptr;
  /// The bit that marks the branch in channels with a negative slope (backend/arithmetic.h), or 0.
  uint32_t mark = 0;

  Unit from(int64_t channel) const {
    return {kind, scales + channel, bias + channel, slopes + channel, mark};
  }
};

/// A rectangle of pixels: `rows` runs of `columns`.
struct Extent {
  int rows = 1;
  int columns = 1;
  int channels = 1;
};

/// Pixels whose rows are `row_pixels` apart.
struct Area {
  Rows pixels;
  int64_t row_pixels = 0;
};

struct UnitGradient {
  Area gradient;  ///< at the activation's output
  Area other;     ///< added to it; may be absent
  Area saved;     ///< absent for the identity
  bool saved_is_input = false;
  Area result;  ///< at the unit's input; may be absent, or the same memory as `gradient`
  /// Added to, in whole vectors.
  float* bias_sums = nullptr;
  float* slope_sums = nullptr;
};

/// The numbers of one backend::Update in one step.
struct Step {
  float momentum = 0;
  float decay = 0;
  float rate = 0;
  bool nesterov = false;
  float clip = 1;
  // AdamW's alone.
  float square_momentum = 0;
  float epsilon = 0;
  float correction = 1;
  float square_correction = 1;
};

struct PointwiseRoutines {
  void (*convert)(Area from, Area to, Extent extent);
  void (*activate)(Area from, Area to, Extent extent, const Unit& unit);
  /// `addend`, which may be absent, is added to y.
  void (*activate_sum)(Area from, Area addend, Area to, Extent extent, const Unit& unit);
  void (*activation_gradient)(const UnitGradient& maps, Extent extent, const Unit& unit);
  /// See backend::Rule: the papers' or Nesterov's momentum, AdamW, and the two moving averages.
  void (*update)(const float* gradient, float* velocity, float* weights, int64_t count, Step step);
  void (*adamw)(const float* gradient, float* velocity, float* squares, float* weights,
                int64_t count, Step step);
  void (*follow)(const float* leader, float* follower, int64_t count, float momentum);
};

PointwiseRoutines pointwise_routines(Isa isa);

}  // namespace rectifier::backend::cpu
