#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/values.h"
#include "plan/options.h"

namespace rectifier::plan {

/// Layers that take and give vectors, with the loss left to the caller: the halves of an
/// autoencoder, for one. The graph starts with a 1 x 1 input and ends in a FullyConnected layer.
class Stack {
 public:
  /// With `input_gradient`, backward() also gives the gradient of the inputs. The batch is never
  /// split, clipped or averaged. The back end must outlive the stack.
  Stack(backend::Backend& backend, const model::Graph& graph, const model::ValueSource& weights,
        const Options& options, bool input_gradient = false);
  ~Stack();

  /// Takes up to Options::batch rows.
  void forward(std::span<const float> inputs, std::span<float> outputs);
  /// Updates the weights, given the loss's gradient for the outputs of the last forward().
  void backward(std::span<const float> output_gradient, float rate, int64_t step,
                std::span<float> input_gradient = {});

  /// It holds only until the next backward().
  model::Values weights(int parameter) const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rectifier::plan
