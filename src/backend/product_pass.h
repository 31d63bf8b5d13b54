#pragma once

#include <optional>

#include "backend/operations.h"

namespace rectifier::backend {

enum class Pass : uint8_t { forward, input_gradient, weight_gradient };

/// Any of a product's three operations. Each tensor stands for itself or for its gradient.
struct ProductPass {
  Pass pass;
  Product product;
  TensorId input;
  TensorId weights;
  TensorId output;

  static std::optional<ProductPass> of(const Operation& operation) {
    if (const auto* op = std::get_if<ProductForward>(&operation)) {
      return {{Pass::forward, op->product, op->input, op->weights, op->output}};
    }
    if (const auto* op = std::get_if<InputGradient>(&operation)) {
      return {{Pass::input_gradient, op->product, op->input_gradient, op->weights,
               op->output_gradient}};
    }
    if (const auto* op = std::get_if<WeightGradient>(&operation)) {
      return {{Pass::weight_gradient, op->product, op->input, op->weight_gradient,
               op->output_gradient}};
    }
    return {};
  }

  TensorId result() const {
    if (pass == Pass::forward) return output;
    return pass == Pass::input_gradient ? input : weights;
  }
};

}  // namespace rectifier::backend
