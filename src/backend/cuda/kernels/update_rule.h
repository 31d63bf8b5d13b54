#pragma once

#include "backend/cuda/kernels/numbers.h"

namespace rectifier::backend::cuda {

/// An Update by Rule::momentum or Rule::nesterov with its addresses, for any kernel that holds the
/// gradient in registers.
struct UpdateRule {
  float momentum = 0;
  float decay = 0;
  float rate_factor = 0;
  Rule rule = Rule::momentum;
  float* velocity = nullptr;
  float* weights = nullptr;
  Bf16* copy = nullptr;

  UpdateRule() = default;
  UpdateRule(const Update& update, const Frame& frame)
      : momentum(update.momentum),
        decay(update.decay),
        rate_factor(update.rate_factor),
        rule(update.rule),
        velocity(frame.at<float>(update.velocity)),
        weights(frame.at<float>(update.weights)),
        copy(frame.at<Bf16>(update.copy)) {}

  RECTIFIER_INLINE static bool covers(Rule kind) {
    return kind == Rule::momentum || kind == Rule::nesterov;
  }

  template <int N>
  struct State {
    Floats<N> velocity;
    Floats<N> weights;
  };

  /// Reading is apart from writing so that a thread can have several reads in flight.
  template <int N>
  RECTIFIER_INLINE State<N> read(int64_t index) const {
    return {load<N>(velocity + index), load<N>(weights + index)};
  }

  template <int N>
  RECTIFIER_INLINE void apply(int64_t index, State<N> state, const Floats<N>& gradient,
                              float step_rate) const {
    const float rate = step_rate * rate_factor;
    RECTIFIER_UNROLL
    for (int i = 0; i < N; ++i) {
      const float pull = decay * state.weights[i] + gradient[i];
      if (rule == Rule::nesterov) {
        state.velocity[i] = momentum * state.velocity[i] + pull;
        state.weights[i] -= rate * (pull + momentum * state.velocity[i]);
      } else {
        state.velocity[i] = momentum * state.velocity[i] - rate * pull;
        state.weights[i] += state.velocity[i];
      }
    }
    store(velocity + index, state.velocity);
    write_weights(index, state.weights);
  }

  template <int N>
  RECTIFIER_INLINE void write_weights(int64_t index, const Floats<N>& values) const {
    store(weights + index, values);
    if (copy != nullptr) store(copy + index, values);
  }
};

}  // namespace rectifier::backend::cuda
