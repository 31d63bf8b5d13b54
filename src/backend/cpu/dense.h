#pragma once

#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {

/// A fully connected layer's pass. With an `update` by either kind of momentum, the weight gradient
/// is applied tile by tile and never stored.
KernelPointer make_dense(const Machine& machine, WeightForms& forms, const Program& program,
                         const ProductPass& op, const Update* update);

}  // namespace rectifier::backend::cpu
