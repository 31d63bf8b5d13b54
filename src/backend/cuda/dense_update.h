#pragma once

#include <optional>
#include <span>

#include "backend/cuda/job.h"

namespace rectifier::backend::cuda {

/// One kernel for a dense layer's WeightGradient and the Update that follows it, if `operations`
/// start with such a pair in bf16. The gradient never reaches memory, which leaves 18 bytes of
/// traffic for each weight in place of 26.
std::optional<Job> dense_update_job(const Target& target, std::span<const Operation> operations);

}  // namespace rectifier::backend::cuda
