#pragma once

#include <cstdint>

namespace rectifier::backend::cpu {

/// The instruction sets that the vector routines are built for, weakest first.
enum class Isa : uint8_t {
  baseline,     ///< SSE2, or NEON on Arm
  avx2,         ///< also serves AVX-512 without VNNI
  avx512,       ///< with VNNI's 16-bit dot product
  avx512_bf16,  ///< and with conversion to bf16
};

/// The best one that this processor runs.
Isa best_isa();

}  // namespace rectifier::backend::cpu
