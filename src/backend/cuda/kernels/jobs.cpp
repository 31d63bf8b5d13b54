#include "backend/cuda/kernels/jobs.h"

#include "base/error.h"
#include "base/overloaded.h"

namespace rectifier::backend::cuda {

Job portable_job(const Target& target, std::span<const Operation> operations) {
  // Kernels number a batch's pixels in 32 bits, and every layer has a tail.
  if (const auto* tail = operation_at<TailForward>(operations, 0)) {
    if (tail->tail.input.pixels() * target.program.batch > INT32_MAX / 2) refuse_size(*tail);
  }
  return std::visit(Overloaded{[&](const Update&) { return update_job(target, operations); },
                               [&](const auto& operation) { return job_for(target, operation); }},
                    operations.front());
}

void refuse_size(const Operation& operation) {
  refuse(
      "The GPU's kernels cannot take a layer as large as \"{}\"; lower --batch or --size, or use "
      "--device cpu.",
      describe(operation));
}

}  // namespace rectifier::backend::cuda
