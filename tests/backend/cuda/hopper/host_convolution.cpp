#include "backend/cuda/hopper/host_convolution.h"

#include <cstring>
#include <thread>
#include <vector>

#include "backend/cuda/hopper/convolution.h"
#include "backend/cuda/hopper/finisher.cuh"
#include "backend/cuda/hopper/tensor_maps.h"
#include "backend/cuda/kernels/jobs.h"
#include "base/error.h"

namespace rectifier::backend::cuda::hopper {
namespace {

/// The whole result of the pass that is being launched, before its epilogue.
std::vector<Vector> product;

/// What the multipliers leave in shared memory. Whatever has no result is NaN.
template <class Pipe>
void fill_tile(const Arguments& job, const Pipe& pipe, const Item& item, Tile tile) {
  std::memset(pipe.tile(), 0xFF, tile.rows * Pipe::tile_pitch);
  const int columns = std::min(tile.columns, job.width - item.first_column);
  for (int row = 0; row < tile.rows; ++row) {
    const int pixel = pipe.pixel_of_row(row) = pipe.result_pixel(item, row);
    if (pixel < 0) continue;
    const int first = pixel * job.result_channels + item.group * job.width + item.first_column;
    std::memcpy(pipe.tile() + row * Pipe::tile_pitch, &product.at(first / wide),
                columns * sizeof(Bf16));
  }
}

template <Pass pass, int Rows, int Columns>
void run_block(const Arguments& job) {
  using Pipe = Pipeline<pass, Rows, Columns>;
  std::vector<Vector> memory(block_shared_bytes / sizeof(Vector));
  const Pipe pipe(job, reinterpret_cast<std::byte*>(memory.data()));
  pipe.prepare();
  host_block.finishers.emplace(Pipe::finisher_threads);
  std::vector<std::jthread> finishers;
  for (int thread = 0; thread < Pipe::finisher_threads; ++thread) {
    finishers.emplace_back([&, thread] { Finisher<pass, Rows, Columns>(job, pipe, thread).run(); });
  }
  int parity = 1;
  pipe.visit_items([&](const Item& item) {
    pipe.tile_emptied().wait(parity);
    parity ^= 1;
    fill_tile(job, pipe, item, {Rows, Columns});
    for (int thread = 0; thread < multiplier_threads; ++thread) pipe.tile_filled().arrive();
  });
}

template <Pass pass, size_t Index = 0>
void run_block(size_t tile, const Arguments& job) {
  if constexpr (Index < tiles.size()) {
    if (tile != Index) return run_block<pass, Index + 1>(tile, job);
    run_block<pass, tiles[Index].rows, tiles[Index].columns>(job);
  }
}

}  // namespace

CUtensorMap box_map(const void* /*address*/, const Axes& /*axes*/, int /*rows*/) { return {}; }
CUtensorMap window_map(const void* /*address*/, const Axes& /*axes*/, const WindowShape& /*window*/,
                       int /*rows*/) {
  return {};
}

template <Pass pass>
void launch_convolution(const Queue& /*queue*/, size_t tile, int clusters,
                        const Arguments& arguments) {
  if constexpr (pass == Pass::weight_gradient) {
    fail("A weight gradient has no epilogue.");
  } else {
    gridDim.x = clusters * arguments.cluster;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) {
      host_block.rank = blockIdx.x % arguments.cluster;
      run_block<pass>(tile, arguments);
    }
  }
}

template void launch_convolution<Pass::forward>(const Queue&, size_t, int, const Arguments&);
template void launch_convolution<Pass::input_gradient>(const Queue&, size_t, int, const Arguments&);
template void launch_convolution<Pass::weight_gradient>(const Queue&, size_t, int,
                                                        const Arguments&);

}  // namespace rectifier::backend::cuda::hopper

namespace rectifier::test {

using namespace backend::cuda;

std::optional<Job> hopper_job(const Target& target, std::span<const backend::Operation> operations,
                              size_t choice) {
  const size_t taken = hopper::operations_taken(target, operations);
  if (taken < 2) return {};
  const std::vector<Job> jobs = hopper::convolution_jobs(target, operations.first(taken), "");
  Job job = jobs.at(choice % jobs.size());
  const backend::TensorId result = backend::ProductPass::of(operations.front())->result();
  job.enqueue = [result, bytes = target.program.bytes(result), finish = job.enqueue,
                 multiply = portable_job(target, operations).enqueue](const Queue& queue,
                                                                      const backend::Frame& frame) {
    hopper::product.resize(bytes / sizeof(hopper::Vector));
    std::vector<void*> addresses(frame.addresses.begin(), frame.addresses.end());
    addresses[result] = hopper::product.data();
    multiply(queue, {addresses});
    finish(queue, frame);
  };
  return job;
}

}  // namespace rectifier::test
