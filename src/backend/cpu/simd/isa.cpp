#include "backend/cpu/simd/isa.h"

#include <hwy/targets.h>

namespace rectifier::backend::cpu {

Isa best_isa() {
  const int64_t targets = hwy::SupportedTargets();
  // Sapphire Rapids has all that Highway's Zen 4 target uses.
  if ((targets & (HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) != 0) return Isa::avx512_bf16;
  if ((targets & HWY_AVX3_DL) != 0) return Isa::avx512;
  return (targets & HWY_AVX2) != 0 ? Isa::avx2 : Isa::baseline;
}

}  // namespace rectifier::backend::cpu
