#pragma once

#include <cstdint>

#include "backend/cpu/simd/isa.h"
#include "backend/cpu/simd/rows.h"

// Batch normalisation's passes, which stream whole pixels in the order of memory.
namespace rectifier::backend::cpu {

/// Pixels that follow each other, with x = map - centre. Arrays are by channel.
struct NormRun {
  Rows maps;
  Rows gradients;  ///< of the maps' type; may be absent
  int64_t pixels = 0;
  int channels = 0;
  const float* centres = nullptr;  ///< may be absent
};

/// gradient * own + x * slope + offset
struct NormLine {
  const float* own = nullptr;
  const float* slopes = nullptr;
  const float* offsets = nullptr;
};

struct NormRoutines {
  /// Adds v to `sums` and, unless they are absent, v * x to `products`. v is the gradient, or else
  /// x.
  void (*add_sums)(const NormRun& run, float* sums, float* products);
  /// Without gradients, their term is left out. `result` has the maps' type, and may be either
  /// input.
  void (*combine)(const NormRun& run, const NormLine& line, Rows result);
};

NormRoutines norm_routines(Isa isa);

}  // namespace rectifier::backend::cpu
