#pragma once

#include "backend/cpu/unit.h"

namespace rectifier::backend::cpu {

/// The corner of a tail's input that its pool's windows cover.
inline Shape covered_part(const Tail& tail) {
  if (!tail.pool) return tail.input;
  const auto covered = [&](int length, int windows) {
    return std::min(length, (windows - 1) * tail.pool->stride + tail.pool->size - tail.pool->pad);
  };
  return {covered(tail.input.height, tail.output.height),
          covered(tail.input.width, tail.output.width), tail.input.channels};
}

/// The operations after a convolution that its kernel also does: a tail, perhaps after a norm with
/// running statistics; or a tail's gradient; or none.
struct FusedTail {
  const NormForward* norm = nullptr;
  const TailForward* forward = nullptr;
  const TailBackward* gradient = nullptr;

  size_t operation_count() const {
    return norm != nullptr ? 2 : forward != nullptr || gradient != nullptr ? 1 : 0;
  }

  /// The corner of the convolution's result that the tail reads.
  Shape needed_part(const Shape& result) const {
    return forward == nullptr ? result : covered_part(forward->tail);
  }
};

}  // namespace rectifier::backend::cpu
