#include "backend/reference/context.h"

namespace rectifier::backend::reference {
namespace {

/// Calls `visit(output, input, weight)` with the three indices of every multiplication.
template <class Visit>
void for_each_term(const Product& product, int images, const Visit& visit) {
  const auto& [kind, in, out, kernel, stride, pad, groups] = product;
  const int group_inputs = in.channels / groups;
  for (int64_t output = 0; output < images * out.elements(); ++output) {
    const int64_t image = output / out.elements();
    const int64_t pixel = output % out.elements() / out.channels;
    const int64_t channel = output % out.channels;
    const int64_t filter = kind == ProductKind::local ? output % out.elements() : channel;
    const int64_t first_input = channel / (out.channels / groups) * group_inputs;
    for (int tap = 0; tap < kernel * kernel; ++tap) {
      const int64_t y = pixel / out.width * stride + tap / kernel - pad;
      const int64_t x = pixel % out.width * stride + tap % kernel - pad;
      if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
      const int64_t input = image * in.elements() + (y * in.width + x) * in.channels + first_input;
      const int64_t weight = filter * product.fan_in() + int64_t{tap} * group_inputs;
      for (int c = 0; c < group_inputs; ++c) visit(output, input + c, weight + c);
    }
  }
}

}  // namespace

void run(const ProductForward& op, const Context& context) {
  const Numbers x = context.load(op.input);
  const Numbers w = context.load(op.weights);
  Numbers y = context.zeros(op.output);
  for_each_term(op.product, context.batch.size(),
                [&](int64_t out, int64_t in, int64_t weight) { y[out] += x[in] * w[weight]; });
  context.store(op.output, y);
}

void run(const InputGradient& op, const Context& context) {
  const Numbers dy = context.load(op.output_gradient);
  const Numbers w = context.load(op.weights);
  Numbers dx = context.zeros(op.input_gradient);
  for_each_term(op.product, context.batch.size(),
                [&](int64_t out, int64_t in, int64_t weight) { dx[in] += dy[out] * w[weight]; });
  context.store(op.input_gradient, dx);
}

void run(const WeightGradient& op, const Context& context) {
  const Numbers x = context.load(op.input);
  const Numbers dy = context.load(op.output_gradient);
  Numbers dw = context.zeros(op.weight_gradient);
  for_each_term(op.product, context.batch.size(),
                [&](int64_t out, int64_t in, int64_t weight) { dw[weight] += dy[out] * x[in]; });
  context.store(op.weight_gradient, dw);
}

}  // namespace rectifier::backend::reference
