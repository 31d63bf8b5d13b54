#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.h"
#include "exchange/numbers.h"
#include "model/preprocessing.h"

// ONNX has no operator for two of our layers. Export spells them out as below, in operators that
// every runtime has, and import recognises that.
//   spatial pyramid    for each level Gather rows, Gather columns, MaxPool, Flatten; then Concat
//   locally connected  Conv that copies patches, Transpose, MatMul, Add, Transpose
namespace rectifier::exchange {

/// The positions in each of a level's bins along one side. Short bins repeat their last position,
/// so that all have one length.
std::vector<int64_t> bin_positions(int side, int bins);

/// The weights [channels * k * k, 1, k, k] of a convolution, with a group for each channel, whose
/// outputs are the pixels under its window.
Tensor patch_filters(int channels, int kernel);

/// Swaps N, C with H, W, in either direction.
inline Dimensions swapped_halves() { return {2, 3, 0, 1}; }

/// Transposes each of the `rows` x `columns` matrices that `numbers` holds.
std::vector<float> transposed(std::span<const float> numbers, int64_t rows, int64_t columns);

/// Where the input starts along one side of a mean image.
int mean_margin(int mean_side, int input_side, model::Filter filter);

/// The mean of pixels from 0 to 1: 3 x height x width under the central crop, or one for each
/// channel.
std::vector<float> central_mean(const model::Normalisation& normalisation, Shape input,
                                model::Filter filter);

}  // namespace rectifier::exchange
