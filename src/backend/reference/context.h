#pragma once

#include <vector>

#include "backend/backend.h"

namespace rectifier::backend::reference {

using Numbers = std::vector<double>;

/// An operation's view of its tensors. One that is absent loads as empty and is not stored.
struct Context {
  const Program& program;
  const Frame& frame;
  const Batch& batch;

  Numbers load(TensorId tensor) const {
    if (tensor == no_tensor) return {};
    return load_elements(frame.at(tensor), program.type(tensor),
                         program.elements(tensor, batch.size()));
  }
  Numbers zeros(TensorId tensor) const {
    return Numbers(tensor == no_tensor ? 0 : program.elements(tensor, batch.size()));
  }
  void store(TensorId tensor, const Numbers& values) const {
    if (tensor != no_tensor) store_elements(values, program.type(tensor), frame.at(tensor));
  }
};

/// Whether a maximum that is `best` so far gives way to `value`. A NaN wins and stays.
inline bool beats(double value, double best) {
  return value > best || (value != value && best == best);
}

void run(const Augment& op, const Context& context);
void run(const ProductForward& op, const Context& context);
void run(const InputGradient& op, const Context& context);
void run(const WeightGradient& op, const Context& context);
void run(const TailForward& op, const Context& context);
void run(const TailBackward& op, const Context& context);
void run(const PyramidForward& op, const Context& context);
void run(const PyramidBackward& op, const Context& context);
void run(const Softmax& op, const Context& context);
void run(const Gather& op, const Context& context);
void run(const Accumulate& op, const Context& context);
void run(const Update& op, const Context& context);
void run(const Moments& op, const Context& context);
void run(const NormForward& op, const Context& context);
void run(const NormBackward& op, const Context& context);
void run(const Clip& op, const Context& context);
void run(const Trim& op, const Context& context);
void run(const CutWindows& op, const Context& context);

}  // namespace rectifier::backend::reference
