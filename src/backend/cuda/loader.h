#pragma once

#include <string>

#include "backend/cuda/module.h"

namespace rectifier::backend::cuda {

/// The CUDA module, or why there is none.
struct Loaded {
  const Module* module = nullptr;
  std::string problem;      ///< the cause and the way out, without a full stop
  bool gpu_is_here = true;  ///< false on a machine that simply has none
};

/// Looks for the driver, a GPU, the module and NVIDIA's libraries, once. On a machine without the
/// driver, that is one failed search for a library.
const Loaded& load_module();

/// The handle of NCCL, which only several GPUs need. Refuses if it is not found.
void* load_nccl();

}  // namespace rectifier::backend::cuda
