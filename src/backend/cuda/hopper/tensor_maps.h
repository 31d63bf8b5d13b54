#pragma once

#include <cuda.h>

#include "backend/cuda/hopper/geometry.h"

// Descriptions of bf16 tensors for the tensor copy engine. Every copy fills rows of 64 numbers with
// the 128-byte swizzle, and reads zeros beyond the tensor's edges.
namespace rectifier::backend::cuda::hopper {

/// Boxes of `rows` entries along axis 2. The axes are (channel, tap, filter, group) for weights and
/// (channel, group, pixel, 1) for an output gradient.
CUtensorMap box_map(const void* address, const Axes& axes, int rows);

/// One pixel from each of `rows` consecutive windows of a map (channel, column, row, image).
CUtensorMap window_map(const void* address, const Axes& axes, const WindowShape& window, int rows);

}  // namespace rectifier::backend::cuda::hopper
