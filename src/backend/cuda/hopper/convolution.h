#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backend/cuda/job.h"

// Our own bf16 convolutions for compute capability 9.0.
namespace rectifier::backend::cuda::hopper {

/// How many of `operations` one job takes: a pass with those that its epilogue can serve, or 0 if
/// the first is not for these kernels.
size_t operations_taken(const Target& target, std::span<const Operation> operations);

/// Jobs for exactly the operations taken, the most promising first: a few, or all those whose names
/// start with `wanted`.
std::vector<Job> convolution_jobs(const Target& target, std::span<const Operation> operations,
                                  std::string_view wanted);

}  // namespace rectifier::backend::cuda::hopper
