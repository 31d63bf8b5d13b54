#include "backend/cuda/dense_update.h"

#include <cuda_bf16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#include "backend/cuda/kernels/update_rule.h"

namespace rectifier::backend::cuda {
namespace {

namespace wmma = nvcuda::wmma;

// A block makes 128 outputs x 128 inputs of the gradient from 32 images at a time. Each of its
// eight warps holds 64 x 32 of that. Two blocks share a multiprocessor, so one streams weights
// while the other multiplies.
constexpr int tile = 128;
constexpr int depth = 32;
constexpr int stages = 4;
constexpr int piece = 16;
constexpr int warp_rows = 4;  // in pieces
constexpr int warp_columns = 2;

using Operand = __nv_bfloat16[depth][tile + 8];  // the padding spreads rows over the banks

union Shared {
  struct {
    Operand output_gradient;
    Operand input;
  } stage[stages];
  float gradient[tile][tile + 4];
};

struct Arguments {
  int images;
  int outputs;
  int inputs;
  const Bf16* output_gradient;
  const Bf16* input;
  UpdateRule rule;
  const Step* step;
};

/// Starts to copy part of an [images][width] matrix, with zeros beyond its edges.
__device__ void fetch(Operand& to, const Bf16* matrix, int images, int width, int first_image,
                      int first_column) {
#pragma unroll
  for (int pass = 0; pass < depth * tile / 8 / block_threads; ++pass) {
    const int index = pass * block_threads + threadIdx.x;
    const int row = index / (tile / 8);
    const int column = index % (tile / 8) * 8;
    if (first_image + row < images && first_column + column < width) {
      __pipeline_memcpy_async(&to[row][column],
                              matrix + int64_t{first_image + row} * width + first_column + column,
                              16);
    } else {
      *reinterpret_cast<uint4*>(&to[row][column]) = {};
    }
  }
}

__device__ void multiply(const Arguments& job, Shared& shared) {
  const int warp = threadIdx.x / 32;
  const int top = warp / 4 * warp_rows * piece;
  const int left = warp % 4 * warp_columns * piece;
  wmma::fragment<wmma::accumulator, piece, piece, piece, float> sums[warp_rows][warp_columns];
  for (auto& row : sums) {
    for (auto& sum : row) wmma::fill_fragment(sum, 0);
  }

  const int rounds = divide_up(job.images, depth);
  const auto start = [&](int round) {
    if (round < rounds) {
      auto& stage = shared.stage[round % stages];
      fetch(stage.output_gradient, job.output_gradient, job.images, job.outputs, round * depth,
            blockIdx.y * tile);
      fetch(stage.input, job.input, job.images, job.inputs, round * depth, blockIdx.x * tile);
    }
    __pipeline_commit();
  };
  for (int round = 0; round < stages - 1; ++round) start(round);
  for (int round = 0; round < rounds; ++round) {
    __pipeline_wait_prior(stages - 2);
    __syncthreads();
    start(round + stages - 1);
    const auto& stage = shared.stage[round % stages];
#pragma unroll
    for (int k = 0; k < depth; k += piece) {
      wmma::fragment<wmma::matrix_b, piece, piece, piece, __nv_bfloat16, wmma::row_major>
          inputs[warp_columns];
#pragma unroll
      for (int j = 0; j < warp_columns; ++j) {
        wmma::load_matrix_sync(inputs[j], &stage.input[k][left + j * piece], tile + 8);
      }
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) {
        wmma::fragment<wmma::matrix_a, piece, piece, piece, __nv_bfloat16, wmma::col_major> outputs;
        wmma::load_matrix_sync(outputs, &stage.output_gradient[k][top + i * piece], tile + 8);
#pragma unroll
        for (int j = 0; j < warp_columns; ++j) {
          wmma::mma_sync(sums[i][j], outputs, inputs[j], sums[i][j]);
        }
      }
    }
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < warp_rows * warp_columns; ++i) {
    const int row = i / warp_columns;
    const int column = i % warp_columns;
    wmma::store_matrix_sync(&shared.gradient[top + row * piece][left + column * piece],
                            sums[row][column], tile + 4, wmma::mem_row_major);
  }
  __syncthreads();
}

/// A warp takes one row at a time, and has eight rows' loads in flight.
__device__ void update(const Arguments& job, const Shared& shared) {
  constexpr int warps = block_threads / 32;
  constexpr int in_flight = 8;
  const int column = threadIdx.x % 32 * 4;
  if (blockIdx.x * tile + column >= job.inputs) return;
  const int rows = least<int>(tile, job.outputs - blockIdx.y * tile);
  const int64_t corner = int64_t{blockIdx.y} * tile * job.inputs + blockIdx.x * tile + column;
  const float rate = job.step->rate;
  for (int first = threadIdx.x / 32; first < rows; first += warps * in_flight) {
    UpdateRule::State<4> states[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int row = first + i * warps;
      if (row < rows) states[i] = job.rule.read<4>(corner + int64_t{row} * job.inputs);
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int row = first + i * warps;
      if (row >= rows) break;
      job.rule.apply(corner + int64_t{row} * job.inputs, states[i],
                     load<4>(&shared.gradient[row][column]), rate);
    }
  }
}

__global__ void __launch_bounds__(block_threads, 2)
    dense_update(const __grid_constant__ Arguments job) {
  extern __shared__ __align__(128) uint4 dense_memory[];
  Shared& shared = *reinterpret_cast<Shared*>(dense_memory);
  await_earlier_kernel();
  multiply(job, shared);
  update(job, shared);
}

}  // namespace

std::optional<Job> dense_update_job(const Target& target, std::span<const Operation> operations) {
  const auto* gradient = operation_at<WeightGradient>(operations, 0);
  const auto* update = operation_at<Update>(operations, 1);
  if (gradient == nullptr || update == nullptr || update->gradient != gradient->weight_gradient ||
      !UpdateRule::covers(update->rule) || update->clip_factor != no_tensor) {
    return {};
  }
  const Program& program = target.program;
  const int outputs = gradient->product.output.channels;
  const int inputs = gradient->product.input.channels;
  if (gradient->product.kind != ProductKind::dense || !has_whole_vectors(gradient->product) ||
      program.type(gradient->input) != ElementType::bf16 ||
      program.tensors[update->gradient].persistent) {
    return {};
  }
  const LaunchShape shape{dim3(divide_up(inputs, tile), divide_up(outputs, tile)), block_threads,
                          sizeof(Shared)};
  const auto enqueue = [=, images = program.batch, gradient = *gradient, update = *update](
                           const Queue& queue, const Frame& frame) {
    launch_kernel(queue, dense_update, shape,
                  Arguments{images, outputs, inputs, frame.at<Bf16>(gradient.output_gradient),
                            frame.at<Bf16>(gradient.input), UpdateRule(update, frame), queue.step});
  };
  return Job{.name = "dense gradient and update",
             .enqueue = enqueue,
             .operation_count = 2,
             .overlaps = true};
}

}  // namespace rectifier::backend::cuda
