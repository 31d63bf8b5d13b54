#pragma once

#include <string>
#include <vector>

#include "model/model_file.h"

namespace rectifier::exchange {

/// A network under translation. A layer is never changed: a changed copy is added, and finish()
/// keeps the layers that the output depends on.
class Draft {
 public:
  using Parameters = std::vector<model::Values>;

  Draft(std::string name, int height, int width, int channels);

  /// Returns the new node. `name` is kept unless it is empty or taken.
  int add(const model::Layer& layer, std::vector<int> inputs, Parameters parameters = {},
          std::string name = {});
  /// Adds a copy of `node` with another layer and parameters.
  int revise(int node, const model::Layer& layer, Parameters parameters);

  const model::Node& node(int node) const { return graph_.nodes[node]; }
  const Parameters& parameters(int node) const { return parameters_[node]; }
  template <class Kind>
  const Kind* as(int node) const {
    return std::get_if<Kind>(&graph_.nodes[node].layer);
  }

  /// Training is not to change what the node does.
  void freeze(int node);

  /// The graph and the weights, for an RGB input. If `mixing` is not empty, it is the input's
  /// channels x 3 shares of red, green and blue, which move into the first convolutions.
  model::Model finish(int output, const std::vector<float>& mixing) const;

 private:
  model::Graph graph_;
  std::vector<Parameters> parameters_{{}};
  std::vector<std::string> names_{""};
  std::vector<bool> frozen_{false};
};

}  // namespace rectifier::exchange
