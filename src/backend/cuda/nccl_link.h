#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/runtime.h"

namespace rectifier::backend::cuda {

/// Joins the current device to the other ranks' through `library`, the handle of libnccl.so.2.
/// Exchanges run on `work`, and sums beside it.
std::unique_ptr<Link> make_nccl_link(void* library, const Meeting& meeting, cudaStream_t work);

}  // namespace rectifier::backend::cuda
