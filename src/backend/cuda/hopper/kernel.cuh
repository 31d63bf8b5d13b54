#pragma once

#include "backend/cuda/hopper/fetcher.cuh"
#include "backend/cuda/hopper/finisher.cuh"
#include "backend/cuda/hopper/multiplier.cuh"

// One block stays on each multiprocessor, and its warps have three roles:
//   1 warp    fetches operands into a ring of stages in shared memory,
//   8 warps   multiply, and leave each finished tile in shared memory as bf16,
//   3 or 7    take that tile through its epilogue, and store it.
// So the epilogue's arithmetic and traffic pass while the tensor cores work on the next tile.
namespace rectifier::backend::cuda::hopper {

template <Pass pass, int Rows, int Columns>
__global__ void __launch_bounds__(Pipeline<pass, Rows, Columns>::threads, 1)
    convolve(const __grid_constant__ Arguments job) {
  using Pipe = Pipeline<pass, Rows, Columns>;
  extern __shared__ __align__(1024) uint4 convolution_memory[];  // as the swizzle needs
  const Pipe pipe(job, reinterpret_cast<std::byte*>(convolution_memory));
  // From a shuffle, so that the compiler knows it to be the same in all lanes.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) pipe.prepare();
  synchronize_cluster();
  await_earlier_kernel();
  if (warp < multiplier_threads / 32) {
    if constexpr (Pipe::trades_registers) take_registers<168>();
    Multiplier<pass, Rows, Columns>(job, pipe, warp).run();
    synchronize_cluster();
  } else {
    if constexpr (Pipe::trades_registers) give_up_registers<88>();
    if (warp == Pipe::threads / 32 - 1) {
      if (elect_one_lane()) Fetcher<pass, Rows, Columns>(job, pipe).run();
    } else if constexpr (!Pipe::for_weights) {
      Finisher<pass, Rows, Columns>(job, pipe, threadIdx.x - multiplier_threads).run();
    }
    __syncwarp();
    synchronize_cluster();  // no block may leave while another can still signal it
  }
}

template <Pass pass, size_t Index = 0>
void launch_tile(const Queue& queue, size_t tile, int clusters, const Arguments& arguments) {
  if constexpr (Index < tiles.size()) {
    if (tile != Index) return launch_tile<pass, Index + 1>(queue, tile, clusters, arguments);
    constexpr Tile size = tiles[Index];
    using Pipe = Pipeline<pass, size.rows, size.columns>;
    launch_kernel(
        queue, convolve<pass, size.rows, size.columns>,
        {dim3(clusters * arguments.cluster), Pipe::threads, block_shared_bytes, arguments.cluster},
        arguments);
  }
}

template <Pass pass>
void launch_convolution(const Queue& queue, size_t tile, int clusters, const Arguments& arguments) {
  launch_tile<pass>(queue, tile, clusters, arguments);
}

}  // namespace rectifier::backend::cuda::hopper
