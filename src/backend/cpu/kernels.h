#pragma once

#include <memory>
#include <span>

#include "backend/backend.h"
#include "backend/cpu/machine.h"
#include "backend/product_pass.h"

// The kernels that need no choice of method. Each factory's file says how it works.
namespace rectifier::backend::cpu {

using KernelPointer = std::unique_ptr<Kernel>;

KernelPointer make_kernel(const Machine& machine, const Program& program, const Augment& op);
/// It also does the `norm` that makes its input, if one is given.
KernelPointer make_kernel(const Machine& machine, const Program& program, const TailForward& op,
                          const NormForward* norm = nullptr);
KernelPointer make_kernel(const Machine& machine, const Program& program, const TailBackward& op);
/// Given the `cut` that makes its input, it reads each window where it lies.
KernelPointer make_kernel(const Machine& machine, const Program& program, const PyramidForward& op,
                          const CutWindows* cut = nullptr);
KernelPointer make_kernel(const Machine& machine, const Program& program,
                          const PyramidBackward& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Softmax& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Gather& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Accumulate& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Moments& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const NormForward& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const NormBackward& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Clip& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const Trim& op);
KernelPointer make_kernel(const Machine& machine, const Program& program, const CutWindows& op);

/// For a tail with LRN or pooling.
KernelPointer make_window_tail(const Machine& machine, const Program& program,
                               const TailForward& op, const NormForward* norm);
KernelPointer make_window_tail(const Machine& machine, const Program& program,
                               const TailBackward& op);

/// A max pool's gradient together with the weight gradient of the convolution before it, which must
/// have stride 1, one group and no input gradient. The tail must not have saved its input.
KernelPointer make_sparse_gradient(const Machine& machine, const Program& program,
                                   const TailBackward& tail, const WeightGradient& op);

Step step_of(const Update& op, const Frame& frame, const Batch& batch);

/// Takes all the Updates with which `operations` start.
KernelPointer make_updates(const Machine& machine, const Program& program,
                           std::span<const Operation> operations);

KernelPointer make_local(const Machine& machine, const Program& program, const ProductPass& op);

inline Rows rows_of(const Program& program, const Frame& frame, TensorId tensor, int64_t stride) {
  if (tensor == no_tensor) return {};
  return {frame.at(tensor), program.type(tensor), stride};
}

}  // namespace rectifier::backend::cpu
