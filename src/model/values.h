#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace rectifier::model {

/// One tensor's numbers, with whatever keeps them alive: a vector or a mapped file.
struct Values {
  std::span<const float> numbers;
  std::shared_ptr<const void> owner;

  static Values own(std::vector<float> numbers) {
    auto kept = std::make_shared<const std::vector<float>>(std::move(numbers));
    return {*kept, kept};
  }
};

/// Gives the values of Graph::parameters[index], in PyTorch's layout. Tensors pass one at a time,
/// so that no second copy of a large model is ever held.
using ValueSource = std::function<Values(int index)>;

}  // namespace rectifier::model
