#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/job.h"
#include "backend/cuda/runtime.h"

namespace rectifier::backend::cuda {

/// Every kernel calls this before it touches global memory. Up to here it may run beside the end of
/// the kernel before it, which hides the time that a launch takes.
__device__ __forceinline__ void await_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

struct LaunchShape {
  dim3 grid;
  int threads = 0;
  size_t shared_bytes = 0;
  int cluster = 0;  ///< blocks, or 0 for a kernel that knows nothing of clusters
};

template <class Arguments>
void launch_kernel(const Queue& queue, void (*kernel)(Arguments), const LaunchShape& shape,
                   const Arguments& arguments) {
  if (shape.shared_bytes > size_t{48} << 10) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          "reserve shared memory");
  }
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (queue.launches_early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster > 0) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }
  const cudaLaunchConfig_t config{shape.grid,   dim3(shape.threads), shape.shared_bytes,
                                  queue.stream, attributes,          count};
  check(cudaLaunchKernelEx(&config, kernel, arguments), "launch a kernel");
}

}  // namespace rectifier::backend::cuda
