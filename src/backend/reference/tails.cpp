#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "backend/arithmetic.h"
#include "backend/reference/context.h"

namespace rectifier::backend::reference {
namespace {

using model::ActivationKind;

/// The bit of a double that becomes the last one when it is stored as `type`.
uint64_t last_bit(ElementType type) {
  return uint64_t{1} << (type == ElementType::bf16 ? 45 : type == ElementType::f32 ? 29 : 0);
}

/// The bias and the activation of a tail. `index` is an element's place in a map.
class Unit {
 public:
  Unit(const Tail& tail, const Context& context)
      : tail_(tail), bias_(context.load(tail.bias)), slopes_(context.load(tail.slopes)) {}

  double biased(double x, size_t index) const {
    return bias_.empty() ? x : x + bias_[index % bias_.size()];
  }

  double slope(size_t index) const {
    if (slopes_.empty()) return kind() == ActivationKind::leaky_relu ? tail_.activation.slope : 0;
    const auto slope = static_cast<float>(slopes_[index % slopes_.size()]);
    return tail_.saved == Saved::output ? invertible_slope(slope) : slope;
  }

  double activate(double y, size_t index) const {
    if (kind() == ActivationKind::identity) return y;
    if (kind() == ActivationKind::tanh) return std::tanh(y);
    if (kind() == ActivationKind::sigmoid) return 1 / (1 + std::exp(-y));
    if (kind() == ActivationKind::relu) return y <= 0 ? 0 : y;
    return y <= 0 ? slope(index) * y : y;
  }

  /// f'(y), from f(y) and from whether y <= 0.
  double derivative(double activated, bool negative, size_t index) const {
    if (kind() == ActivationKind::identity) return 1;
    if (kind() == ActivationKind::tanh) return 1 - activated * activated;
    if (kind() == ActivationKind::sigmoid) return activated * (1 - activated);
    return negative ? slope(index) : 1;
  }

  bool marks(size_t index) const { return tail_.saved == Saved::output && slope(index) < 0; }

 private:
  ActivationKind kind() const { return tail_.activation.kind; }

  const Tail& tail_;
  Numbers bias_;
  Numbers slopes_;
};

/// The elements [first, last] that LRN sums for element `index`.
std::pair<int64_t, int64_t> lrn_window(const Tail& tail, int64_t index) {
  const int64_t group = tail.input.channels / tail.lrn->groups;
  const int64_t start = index / group * group;
  const int reach = tail.lrn->size / 2;
  return {std::max(start, index - reach), std::min(start + group - 1, index + reach)};
}

double lrn_base(const Tail& tail, const Numbers& a, int64_t index) {
  const auto [first, last] = lrn_window(tail, index);
  double squares = 0;
  for (int64_t j = first; j <= last; ++j) squares += a[j] * a[j];
  return tail.lrn->k + tail.lrn->alpha * squares;
}

Numbers lrn_forward(const Tail& tail, const Numbers& a) {
  Numbers b(a.size());
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    b[i] = a[i] * std::pow(lrn_base(tail, a, i), -tail.lrn->beta);
  }
  return b;
}

Numbers lrn_backward(const Tail& tail, const Numbers& a, const Numbers& db) {
  const double alpha = tail.lrn->alpha;
  const double beta = tail.lrn->beta;
  Numbers da(a.size());
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    const double base = lrn_base(tail, a, i);
    const double factor = std::pow(base, -beta);
    da[i] += db[i] * factor;
    const auto [first, last] = lrn_window(tail, i);
    for (int64_t j = first; j <= last; ++j) {
      da[j] -= db[i] * a[i] * beta * factor / base * 2 * alpha * a[j];
    }
  }
  return da;
}

struct WindowEntry {
  int64_t input;
  int place;
};

struct Window {
  std::vector<WindowEntry> entries;  ///< those within the map
  double divisor = 0;                ///< of an average
};

Window pool_window(const Tail& tail, int64_t output) {
  const Shape& in = tail.input;
  const Shape& out = tail.output;
  const model::Pool& pool = *tail.pool;
  const int64_t pixel = output % out.elements() / out.channels;
  Window window;
  for (int place = 0; place < pool.size * pool.size; ++place) {
    const int64_t y = pixel / out.width * pool.stride + place / pool.size - pool.pad;
    const int64_t x = pixel % out.width * pool.stride + place % pool.size - pool.pad;
    const bool inside = y >= 0 && x >= 0 && y < in.height && x < in.width;
    const bool padding = y < in.height + pool.pad && x < in.width + pool.pad;
    if (inside || (padding && pool.counts_pad)) ++window.divisor;
    if (!inside) continue;
    const int64_t image = output / out.elements() * in.elements();
    window.entries.push_back(
        {image + (y * in.width + x) * in.channels + output % out.channels, place});
  }
  return window;
}

Numbers pool_forward(const Tail& tail, const Numbers& input, Numbers& winners) {
  Numbers output(input.size() / tail.input.pixels() * tail.output.pixels());
  for (int64_t i = 0; i < std::ssize(output); ++i) {
    const auto [window, divisor] = pool_window(tail, i);
    WindowEntry best = window.front();
    double sum = 0;
    for (const WindowEntry& entry : window) {
      sum += input[entry.input];
      if (beats(input[entry.input], input[best.input])) best = entry;
    }
    output[i] = tail.max_pools() ? input[best.input] : sum / divisor;
    if (!winners.empty()) winners[i] = best.place;
  }
  return output;
}

Numbers pool_backward(const Tail& tail, const Numbers& gradient, const Numbers& winners) {
  Numbers spread(gradient.size() / tail.output.pixels() * tail.input.pixels());
  for (int64_t i = 0; i < std::ssize(gradient); ++i) {
    const auto [window, divisor] = pool_window(tail, i);
    for (const WindowEntry& entry : window) {
      if (!tail.max_pools()) {
        spread[entry.input] += gradient[i] / divisor;
      } else if (entry.place == winners[i]) {
        spread[entry.input] += gradient[i];
      }
    }
  }
  return spread;
}

void drop(const Tail& tail, const Batch& batch, Numbers& values) {
  const auto& [rate, scale, seed, layer, first_group] = *tail.dropout;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const uint64_t draw = batch.samples[i / tail.output.elements()].draw;
    const auto element = static_cast<uint32_t>(i % tail.output.elements());
    const uint32_t keeps = dropout_keeps(seed, layer, draw, first_group + element / 8, rate);
    values[i] *= (keeps >> element % 8 & 1) != 0 ? scale : 0;
  }
}

void add_to(Numbers& sums, const Numbers& addend) {
  for (size_t i = 0; i < addend.size(); ++i) sums[i] += addend[i];
}

/// What the activation's gradient needs, for each element of the saved map.
struct Activated {
  Numbers y;  ///< needed only where y <= 0
  Numbers value;
  std::vector<bool> negative;
};

Activated recall(const TailBackward& op, const Unit& unit, const Context& context) {
  const Numbers saved = context.load(op.saved);
  Activated result{saved, saved, std::vector<bool>(saved.size())};
  for (size_t i = 0; i < saved.size(); ++i) {
    if (op.tail.saved == Saved::input) {
      result.y[i] = unit.biased(saved[i], i);
      result.value[i] = unit.activate(result.y[i], i);
      result.negative[i] = result.y[i] <= 0;
    } else {
      const uint64_t mark =
          std::bit_cast<uint64_t>(saved[i]) & last_bit(context.program.type(op.saved));
      // A marked zero is stored as a denormal, whose bits move when it is widened.
      const bool zero = std::abs(saved[i]) < std::numeric_limits<float>::min();
      result.negative[i] = unit.marks(i) ? mark != 0 || zero : saved[i] <= 0;
      result.y[i] = saved[i] / unit.slope(i);
    }
  }
  return result;
}

void activation_backward(const Unit& unit, const Activated& activated, Numbers& gradient,
                         Numbers& slope_gradient) {
  for (size_t i = 0; i < activated.y.size(); ++i) {
    if (!slope_gradient.empty() && activated.negative[i]) {
      slope_gradient[i % slope_gradient.size()] += gradient[i] * activated.y[i];
    }
    gradient[i] *= unit.derivative(activated.value[i], activated.negative[i], i);
  }
}

}  // namespace

void run(const TailForward& op, const Context& context) {
  const Tail& tail = op.tail;
  const Unit unit(tail, context);
  Numbers values = context.load(op.input);
  add_to(values, context.load(op.addend));
  for (size_t i = 0; i < values.size(); ++i) {
    const double y = unit.biased(values[i], i);
    values[i] = unit.activate(y, i);
    if (unit.marks(i) && std::isfinite(values[i])) {
      values[i] = std::bit_cast<double>(mark_branch(std::bit_cast<uint64_t>(values[i]), y <= 0,
                                                    last_bit(context.program.type(op.output))));
    }
  }
  Numbers winners = context.zeros(op.winners);
  if (tail.lrn) values = lrn_forward(tail, values);
  if (tail.pool) values = pool_forward(tail, values, winners);
  if (tail.dropout) drop(tail, context.batch, values);
  context.store(op.output, values);
  context.store(op.winners, winners);
}

void run(const TailBackward& op, const Context& context) {
  const Tail& tail = op.tail;
  const Unit unit(tail, context);
  const Activated activated = recall(op, unit, context);
  Numbers gradient = context.load(op.output_gradient);
  add_to(gradient, context.load(op.other_gradient));
  Numbers slope_gradient = context.zeros(op.slope_gradient);

  if (tail.dropout) drop(tail, context.batch, gradient);
  // A saved output holds only the winners, so there the activation comes before the pool.
  if (tail.saved == Saved::output) activation_backward(unit, activated, gradient, slope_gradient);
  if (tail.pool) gradient = pool_backward(tail, gradient, context.load(op.winners));
  if (tail.lrn) gradient = lrn_backward(tail, activated.value, gradient);
  if (tail.saved == Saved::input) activation_backward(unit, activated, gradient, slope_gradient);

  Numbers bias_gradient = context.zeros(op.bias_gradient);
  for (size_t i = 0; i < gradient.size() && !bias_gradient.empty(); ++i) {
    bias_gradient[i % bias_gradient.size()] += gradient[i];
  }
  context.store(op.input_gradient, gradient);
  context.store(op.bias_gradient, bias_gradient);
  context.store(op.slope_gradient, slope_gradient);
}

}  // namespace rectifier::backend::reference
