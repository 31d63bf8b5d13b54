#pragma once

#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {

/// The weight gradient of any convolution with one group, as one matrix product that sums over the
/// output's pixels: filters x (tap, channel).
KernelPointer make_pixel_gradient(const Machine& machine, const Program& program,
                                  const ProductPass& op);

}  // namespace rectifier::backend::cpu
