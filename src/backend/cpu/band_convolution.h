#pragma once

#include "backend/cpu/fused_tail.h"
#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/simd/bands.h"

// The forward pass for few input channels, as a first layer has. They would leave a tile's products
// too shallow to pay for its transforms. So Winograd's method runs down the columns alone, and each
// product sums over a row of the filter, whose inputs are contiguous.
namespace rectifier::backend::cpu {

/// The depth of those products: a row of the filter, with each pixel in whole words.
inline int band_depth(const Machine& machine, const Product& product) {
  return product.kernel * round_up(product.input.channels, machine.products.depth_per_word);
}

/// For stride 1, one group and a depth of at most usual_depth.
KernelPointer make_band_convolution(const Machine& machine, WeightForms& forms,
                                    const Program& program, const ProductPass& op,
                                    const BandRoutines& band, const FusedTail& tail);

}  // namespace rectifier::backend::cpu
