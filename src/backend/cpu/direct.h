#pragma once

#include "backend/cpu/fused_tail.h"
#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"

// Direct convolution through oneDNN, on our thread pool.
namespace rectifier::backend::cpu {

/// What oneDNN can do on this processor.
struct DirectAbilities {
  int lanes = 4;      ///< f32 in its vectors
  bool bf16 = false;  ///< it multiplies bf16 in hardware
  bool amx = false;
};

DirectAbilities direct_abilities();

/// Holds oneDNN to `isa` for the rest of the process. It must come before any other use of oneDNN.
void limit_direct(Isa isa);

/// Whether oneDNN's forward pass can also do this tail.
bool direct_fuses(const Tail& tail);

KernelPointer make_direct(const Machine& machine, WeightForms& forms, const Program& program,
                          const ProductPass& op, const FusedTail& tail);

}  // namespace rectifier::backend::cpu
