#include <cmath>

#include "backend/arithmetic.h"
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

void run(const Clip& op, const Context& context) {
  double squares = 0;
  for (const TensorId gradient : op.gradients) {
    for (const double value : context.load(gradient)) squares += value * value;
  }
  context.store(op.factor, {clip_factor(op.limit, squares)});
}

void run(const Update& op, const Context& context) {
  const Numbers gradient = context.load(op.gradient);
  Numbers v = context.load(op.velocity);
  Numbers s = context.load(op.squares);
  Numbers w = context.load(op.weights);
  const int64_t step = context.batch.step;
  const double clip = op.clip_factor == no_tensor ? 1 : context.load(op.clip_factor).front();
  const double rate = double{context.batch.rate} * op.rate_factor;
  const double m = op.rule == Rule::average ? averaging_momentum(op.momentum, step) : op.momentum;
  for (size_t i = 0; i < w.size(); ++i) {
    const double g = gradient[i] * clip;
    const double pull = op.decay * w[i];
    if (op.rule == Rule::momentum) {
      v[i] = m * v[i] - rate * (pull + g);
      w[i] += v[i];
    } else if (op.rule == Rule::nesterov) {
      v[i] = m * v[i] + pull + g;
      w[i] -= rate * (pull + g + m * v[i]);
    } else if (op.rule == Rule::adamw) {
      v[i] = m * v[i] + (1 - m) * g;
      s[i] = op.square_momentum * s[i] + (1.0 - op.square_momentum) * g * g;
      const double size = std::sqrt(s[i] * adam_correction(op.square_momentum, step));
      w[i] -= rate * (pull + v[i] * adam_correction(op.momentum, step) / (size + op.epsilon));
    } else {
      w[i] = m * w[i] + (1 - m) * g;
    }
  }
  context.store(op.velocity, v);
  context.store(op.squares, s);
  context.store(op.weights, w);
  context.store(op.copy, w);
}

}  // namespace rectifier::backend::reference
