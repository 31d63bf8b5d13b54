#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cuda/job.h"
#include "base/portable.h"

// The kernels in this folder are written once and compiled twice: by nvcc for the GPU, and by the
// host's compiler for the tests, where loops stand in for blocks and threads. A kernel is a struct
// with `operator()(Block)`. Its threads talk only through shared memory, between calls of each().

#ifdef __CUDACC__
#include "backend/cuda/launch.cuh"
#define RECTIFIER_INLINE __host__ __device__ __forceinline__
#else
#define RECTIFIER_INLINE inline
#endif

#ifdef __CUDA_ARCH__
#define RECTIFIER_UNROLL _Pragma("unroll")
#define RECTIFIER_UNROLL_8 _Pragma("unroll 8")
#else
#define RECTIFIER_UNROLL
#define RECTIFIER_UNROLL_8
#endif

namespace rectifier::backend::cuda {

constexpr int block_threads = 256;
constexpr size_t max_shared_bytes = size_t{48} << 10;

struct Grid {
  int64_t x = 1;
  int y = 1;
  size_t shared_bytes = 0;
  int z = 1;
};

struct Block {
  int x = 0;
  int y = 0;
  int z = 0;
  int count_x = 1;
  void* shared = nullptr;

  /// Calls `work(thread)` on every thread, and then waits for them all.
  template <class Work>
  RECTIFIER_INLINE void each(const Work& work) const {
#ifdef __CUDA_ARCH__
    work(static_cast<int>(threadIdx.x));
    __syncthreads();
#else
    // Odd blocks go backwards, so that a kernel which relies on its threads' order fails here too.
    for (int i = 0; i < block_threads; ++i) work(x % 2 == 0 ? i : block_threads - 1 - i);
#endif
  }

  /// Shares `work(index)` for the indices below `count` among the threads, and then waits.
  template <class Work>
  RECTIFIER_INLINE void share(int count, const Work& work) const {
    each([&](int thread) {
      for (int index = thread; index < count; index += block_threads) work(index);
    });
  }

  /// The number of one of this block's threads, in a grid with a thread for each item.
  RECTIFIER_INLINE int64_t item(int thread) const { return int64_t{x} * block_threads + thread; }
};

inline Grid grid_for_items(int64_t items) { return {divide_up<int64_t>(items, block_threads)}; }

/// The blocks that a multiprocessor should hold at once, which bounds a kernel's registers.
template <class Body>
constexpr int resident_blocks() {
  if constexpr (requires { Body::resident; }) return Body::resident;
  return 4;
}

#ifdef __CUDACC__

template <class Body>
__global__ void __launch_bounds__(block_threads, resident_blocks<Body>())
    run_blocks(const __grid_constant__ Body body) {
  extern __shared__ uint4 shared_memory[];
  await_earlier_kernel();
  body(Block{static_cast<int>(blockIdx.x), static_cast<int>(blockIdx.y),
             static_cast<int>(blockIdx.z), static_cast<int>(gridDim.x), shared_memory});
}

template <class Body>
void launch(const Queue& queue, const Grid& grid, const Body& body) {
  launch_kernel(
      queue, run_blocks<Body>,
      {dim3(static_cast<unsigned>(grid.x), grid.y, grid.z), block_threads, grid.shared_bytes},
      body);
}

#else

template <class Body>
void launch(const Queue& /*queue*/, const Grid& grid, const Body& body) {
  std::vector<uint8_t> shared(grid.shared_bytes);
  for (int row = 0; row < grid.y * grid.z; ++row) {
    for (int x = 0; x < grid.x; ++x) {
      std::ranges::fill(shared, 0xFF);  // NaN in every type
      body(Block{x, row % grid.y, row / grid.y, static_cast<int>(grid.x), shared.data()});
    }
  }
}

#endif

}  // namespace rectifier::backend::cuda
