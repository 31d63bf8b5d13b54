#include "backend/cuda/kernels/norm.h"

#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/tail.h"

// Which tails share a job with a norm.
namespace rectifier::backend::cuda {
namespace {

bool has_normalising_kernel(const Tail& tail, ElementType type) {
  const TailKind kind = kind_of(tail, type);
  return tail.elementwise() ||
         (has_fixed_slope(tail) && (kind == TailKind::max_2_2 || kind == TailKind::max_3_2));
}

/// True if `output` came straight from a Normaliser and a rectifier.
bool can_be_recomputed(const Program& program, TensorId output) {
  const std::span<const Operation> operations = program.operations;
  for (size_t index = 0; index + 1 < operations.size(); ++index) {
    const auto* tail = operation_at<TailForward>(operations, index + 1);
    if (tail == nullptr || tail->output != output) continue;
    return tail->addend == no_tensor &&
           tail_after_norm(program, operations.subspan(index)) != nullptr;
  }
  return false;
}

}  // namespace

const TailForward* tail_after_norm(const Program& program, std::span<const Operation> operations) {
  const auto* norm = operation_at<NormForward>(operations, 0);
  const auto* next = operation_at<TailForward>(operations, 1);
  const bool fits = norm != nullptr && next != nullptr && next->input == norm->output &&
                    next->tail.input == norm->norm.shape && has_one_reader(program, norm->output) &&
                    has_normalising_kernel(next->tail, program.type(norm->input));
  return fits ? next : nullptr;
}

std::optional<NormGradient> NormGradient::of(const Program& program,
                                             std::span<const Operation> operations) {
  if (const auto* alone = operation_at<NormBackward>(operations, 0)) return {{*alone}};
  const auto* first = operation_at<TailBackward>(operations, 0);
  const auto* norm = operation_at<NormBackward>(operations, 1);
  if (first == nullptr || norm == nullptr) return {};
  const Tail& tail = first->tail;
  // A tail that is only a bias may leave its gradient where it is.
  const bool passes_on = first->input_gradient == no_tensor && first->saved == no_tensor &&
                         first->other_gradient == no_tensor && tail.elementwise();
  if (norm->output_gradient != (passes_on ? first->output_gradient : first->input_gradient)) {
    return {};
  }
  if (tail.input != norm->norm.shape || tail.dropout || tail.saved == Saved::input ||
      !has_fixed_slope(tail) ||
      !has_normalising_kernel(tail, program.type(first->output_gradient))) {
    return {};
  }
  const bool knows_branch = first->saved == no_tensor ||
                            (norm->input != no_tensor && can_be_recomputed(program, first->saved));
  if (knows_branch && first->other_gradient == no_tensor &&
      (passes_on || has_one_reader(program, first->input_gradient))) {
    return {{*norm, *first, Branches::recomputed}};
  }
  if (!tail.elementwise()) return {};
  return {{*norm, *first, Branches::saved}};
}

GateSpec NormGradient::gate(const Frame& frame) const {
  if (!tail) return {{norm.norm, no_tensor, frame}, 1, {{frame.at(norm.input)}}};
  return {{norm.norm, tail->tail.bias, frame},
          ActivationSpec(tail->tail, frame).slope,
          {{frame.at(norm.input), frame.at(tail->saved), frame.at(tail->other_gradient)}}};
}

}  // namespace rectifier::backend::cuda
