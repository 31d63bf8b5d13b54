#include "backend/cuda/kernels/jobs.h"

#include <algorithm>

#include "backend/cuda/kernels/norm.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace rectifier::backend::cuda {
namespace {

/// Kernels number a batch's pixels in 32 bits, and its runs of images in 16. Every map passes
/// through one of these operations.
bool is_too_large(const Operation& operation, int batch) {
  const auto many_pixels = [&](const Shape& map) { return map.pixels() * batch > INT32_MAX / 2; };
  return std::visit(
      Overloaded{[&](const TailForward& op) { return many_pixels(op.tail.input); },
                 [&](const Trim& op) { return many_pixels(op.shape); },
                 [&](const NormForward& op) {
                   return many_pixels(op.norm.shape) || op.norm.groups(batch) > UINT16_MAX;
                 },
                 [&](const PyramidForward& op) {
                   return many_pixels(op.pyramid.input) ||
                          (op.pyramid.kind == model::PoolKind::average && batch > UINT16_MAX);
                 },
                 [](const auto& /*op*/) { return false; }},
      operation);
}

}  // namespace

Job portable_job(const Target& target, std::span<const Operation> operations) {
  if (is_too_large(operations.front(), target.program.batch)) refuse_size(operations.front());
  const auto gradient = NormGradient::of(target.program, operations);
  return std::visit(
      Overloaded{[&](const Update&) { return update_job(target, operations); },
                 [&](const Accumulate&) { return accumulate_job(target, operations); },
                 [&](const NormForward&) { return norm_job(target, operations); },
                 [&](const NormBackward&) { return job_for(target, *gradient); },
                 [&]<class Op>(const Op& operation) -> Job {
                   if constexpr (Collective<Op>) {
                     fail("The GPU has no kernel for {}.", describe(operation));
                   } else {
                     return gradient ? job_for(target, *gradient) : job_for(target, operation);
                   }
                 }},
      operations.front());
}

bool has_one_reader(const Program& program, TensorId tensor) {
  int64_t count = 0;
  for (const Operation& operation : program.operations) {
    count += std::ranges::count(reads(operation), tensor);
  }
  return count == 1 && !program.tensors[tensor].persistent;
}

void refuse_size(const Operation& operation) {
  refuse(
      "The GPU's kernels cannot take a layer as large as \"{}\"; lower --batch or --size, or use "
      "--device cpu.",
      describe(operation));
}

}  // namespace rectifier::backend::cuda
