#pragma once

#include <optional>
#include <span>

#include "backend/cuda/job.h"

namespace rectifier::test {

/// One of the Hopper jobs for `operations`, by `choice`, if they have an epilogue. The direct
/// kernel makes the tiles, and the real finishing warps take them from there.
std::optional<backend::cuda::Job> hopper_job(const backend::cuda::Target& target,
                                             std::span<const backend::Operation> operations,
                                             size_t choice);

}  // namespace rectifier::test
