#pragma once

// Included by each source file of this folder before Highway, to choose what it compiles for.
// Vectors of a fixed size keep the loops over a tile unrolled, which rules out SVE.
#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_SPR | HWY_AVX10_2)
#else
#define HWY_COMPILE_ONLY_STATIC
#endif

#include "backend/cpu/simd/isa.h"

/// The copy of `function` that was compiled for `isa`.
#ifdef __x86_64__
#define RECTIFIER_FOR_ISA(isa, function)                      \
  ((isa) == Isa::avx512_bf16 ? HWY_CHOOSE_AVX3_ZEN4(function) \
   : (isa) == Isa::avx512    ? HWY_CHOOSE_AVX3_DL(function)   \
   : (isa) == Isa::avx2      ? HWY_CHOOSE_AVX2(function)      \
                             : &HWY_STATIC_DISPATCH(function))
#else
#define RECTIFIER_FOR_ISA(isa, function) (static_cast<void>(isa), &HWY_STATIC_DISPATCH(function))
#endif
