#pragma once

#include "backend/cpu/dense_product.h"
#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"

namespace rectifier::backend::cpu {

/// A forward pass that keeps its packed weights, once that looks worth while.
class KeepingForward {
 public:
  KeepingForward(const Machine& machine, WeightForms& forms, const Program& program,
                 const ProductPass& op);

  size_t scratch_bytes() const { return method_.scratch_bytes(); }
  /// It takes the start of the frame's scratch.
  void run(const Frame& frame, const Batch& batch, Rows input, Rows output, int rows);

 private:
  TensorId weights_;
  DenseForward method_;
  bool keeps_;
  KeptWeights kept_;
  uint64_t version_ = 0;
  int64_t runs_ = 0;  ///< with these weights
};

/// A fully connected layer's pass. With an `update` by either kind of momentum, the weight gradient
/// is applied tile by tile and never stored.
KernelPointer make_dense(const Machine& machine, WeightForms& forms, const Program& program,
                         const ProductPass& op, const Update* update);

}  // namespace rectifier::backend::cpu
