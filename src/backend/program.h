#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/operations.h"
#include "base/element.h"

namespace rectifier::backend {

struct Tensor {
  std::string name;
  ElementType type = ElementType::f32;
  int64_t elements = 0;     ///< for one image if `batched`
  bool batched = false;     ///< images follow each other without gaps
  bool persistent = false;  ///< outlives a step; programs share it by name
  bool constant = false;    ///< weights that no step changes, such as a frozen layer's
  bool whole = false;       ///< holds every rank's images
};

/// One pass over a batch, as operations in running order. Each tensor that is not persistent is
/// written by exactly one of them.
struct Program {
  std::vector<Tensor> tensors;
  std::vector<Operation> operations;
  int batch = 1;  ///< the most images that it is given at once
  bool training = false;
  int whole_batch = 0;  ///< the same, of all ranks together

  ElementType type(TensorId tensor) const { return tensors[tensor].type; }
  int64_t elements(TensorId tensor, int images) const {
    return tensors[tensor].elements * (tensors[tensor].batched ? images : 1);
  }
  int capacity(TensorId tensor) const { return tensors[tensor].whole ? whole_batch : batch; }
  size_t bytes(TensorId tensor) const {
    return elements(tensor, capacity(tensor)) * size_of(type(tensor));
  }
};

std::vector<TensorId> reads(const Operation& operation);
std::vector<TensorId> writes(const Operation& operation);

/// In words, such as "convolution 3x3 256>384 13x13".
std::string describe(const Operation& operation);

/// Multiply-adds for one image, as the direct method counts them.
int64_t multiply_adds(const Operation& operation);

}  // namespace rectifier::backend
