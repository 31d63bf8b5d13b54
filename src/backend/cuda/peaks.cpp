#include "backend/cuda/peaks.h"

#include "backend/cuda/cublas_dense.h"
#include "backend/cuda/trial.h"

namespace rectifier::backend::cuda {

Peaks measure_peaks(ElementType type, DeviceMemory& memory, const Queue& queue) {
  constexpr int side = 8192;
  constexpr int repeats = 5;
  const Tensor matrix{.type = type, .elements = side, .batched = true};
  const Shape row{1, 1, side};
  const ProductForward product{{ProductKind::dense, row, row}, 0, 1, 2};
  const Program program{
      .tensors = {matrix, matrix, matrix}, .operations = {product}, .batch = side};

  const auto jobs = Cublas().jobs(program, ProductPass::of(product).value(), "", 1);
  if (jobs.empty()) return {};
  const Trial trial(program, program.operations, jobs.front().scratch_bytes, memory, queue);
  if (!trial.possible()) return {};
  const size_t bytes = program.bytes(product.input);
  const Job copy{"copy", [&](const Queue& on, const Frame& frame) {
                   check(cudaMemcpyAsync(frame.at(product.output), frame.at(product.input), bytes,
                                         cudaMemcpyDeviceToDevice, on.stream),
                         "copy a tensor");
                 }};
  return {1.0 * side * side * side / trial.seconds(jobs.front(), repeats),
          2.0 * static_cast<double>(bytes) / trial.seconds(copy, repeats)};
}

}  // namespace rectifier::backend::cuda
