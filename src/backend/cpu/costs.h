#pragma once

#include "backend/cpu/direct.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/simd/bands.h"

// The fixed model by which a convolution's method is chosen. It never times anything, so a plan
// depends only on the shapes and the kind of processor. Its unit is one vector multiply-add.
namespace rectifier::backend::cpu {

double direct_cost(const Machine& machine, const DirectAbilities& direct, const ProductPass& op,
                   int images);

/// `made` is the part of the written map that is needed.
double winograd_cost(const Machine& machine, const TileRoutines& tile, const ProductPass& op,
                     const Shape& made, int images, bool keeps_filters);

double band_cost(const Machine& machine, const BandRoutines& band, const Product& product,
                 const Shape& made, int images);

inline const Shape& written_map(const ProductPass& op) {
  return op.pass == Pass::input_gradient ? op.product.input : op.product.output;
}

double pixel_gradient_cost(const Machine& machine, const Product& product, int images);

/// Of the weight gradient summed over the winners of the max pool that gives `pooled`.
double sparse_cost(const Machine& machine, const Product& product, const Shape& pooled, int images);

/// Of one more pass through memory over the maps that the pass writes, as an unfused tail makes.
double extra_pass_cost(const Machine& machine, const ProductPass& op, int images);

}  // namespace rectifier::backend::cpu
