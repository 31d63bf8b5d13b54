#include "backend/reference/context.h"

namespace rectifier::backend::reference {

void run(const Gather& op, const Context& context) {
  const Numbers source = context.load(op.source);
  Numbers output = context.load(op.table);
  for (double& entry : output) entry = entry < 0 ? 0 : source[static_cast<size_t>(entry)];
  context.store(op.output, output);
}

void run(const Accumulate& op, const Context& context) {
  const Numbers gradient = context.load(op.gradient);
  Numbers sum = context.batch.first ? context.zeros(op.sum) : context.load(op.sum);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += gradient[i];
  context.store(op.sum, sum);
}

void run(const Update& op, const Context& context) {
  const Numbers gradient = context.load(op.gradient);
  Numbers velocity = context.load(op.velocity);
  Numbers weights = context.load(op.weights);
  const double rate = double{context.batch.rate} * op.rate_factor;
  for (size_t i = 0; i < weights.size(); ++i) {
    velocity[i] = op.momentum * velocity[i] - rate * (op.decay * weights[i] + gradient[i]);
    weights[i] += velocity[i];
  }
  context.store(op.velocity, velocity);
  context.store(op.weights, weights);
  context.store(op.copy, weights);
}

}  // namespace rectifier::backend::reference
