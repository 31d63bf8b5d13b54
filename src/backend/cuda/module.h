#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "backend/devices.h"

// What librectifier_cuda.so offers the program. The two are built together, and share C++ types.
namespace rectifier::backend::cuda {

/// Gives the handle of NCCL, or refuses.
using LoadNccl = void* (*)();

struct Module {
  /// The GPUs in CUDA's order. It starts none of them.
  std::vector<DeviceInfo> (*list)();
  std::unique_ptr<Backend> (*open)(int index, Precision precision, ThreadPool& pool,
                                   LoadNccl load_nccl);
};

/// The name of the module's one symbol, a Module.
constexpr const char* module_symbol = "rectifier_cuda_module";

}  // namespace rectifier::backend::cuda
