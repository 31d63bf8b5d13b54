#include "plan/norm_folding.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plan/lowering.h"

namespace rectifier::plan {

FoldedGraph::FoldedGraph(model::Graph graph, const Options& options) : graph_(std::move(graph)) {
  std::vector<int> readers(graph_.nodes.size());
  for (const model::Node& node : graph_.nodes) {
    for (const int input : node.inputs) ++readers[input];
  }
  const auto changes = [&](const model::Node& node) {
    return std::ranges::any_of(
        node.parameters, [&](int index) { return learns(graph_.parameters[index], options); });
  };
  for (model::Node& node : graph_.nodes) {
    const auto* norm = std::get_if<model::BatchNorm>(&node.layer);
    if (!options.fuse || norm == nullptr || readers[node.inputs.front()] != 1) continue;
    model::Node& product = graph_.nodes[node.inputs.front()];
    auto* convolution = std::get_if<model::Convolution>(&product.layer);
    const bool linear =
        convolution != nullptr || std::holds_alternative<model::FullyConnected>(product.layer);
    if (!linear || changes(node) || changes(product)) continue;

    const Fold fold{product.parameters, node.parameters, norm->epsilon};
    folds_[fold.product[0]] = folds_[fold.norm[1]] = fold;
    if (convolution != nullptr) convolution->biased = true;
    product.parameters = {fold.product[0], fold.norm[1]};
    node.layer = model::Activation{};
    node.parameters.clear();
  }
}

model::Values FoldedGraph::values(int parameter, const model::ValueSource& source) const {
  const auto found = folds_.find(parameter);
  if (found == folds_.end()) return source(parameter);
  const auto& [product, norm, epsilon] = found->second;
  const model::Values given = source(parameter);
  const model::Values scale = source(norm[0]);
  const model::Values mean = source(norm[2]);
  const model::Values variance = source(norm[3]);
  const model::Values first_bias = product.size() > 1 ? source(product[1]) : model::Values{};

  std::vector<float> folded(given.numbers.begin(), given.numbers.end());
  const size_t fan_in = folded.size() / scale.numbers.size();
  for (size_t c = 0; c < scale.numbers.size(); ++c) {
    const double factor = scale.numbers[c] / std::sqrt(double{variance.numbers[c]} + epsilon);
    if (parameter == product[0]) {
      for (float& weight : std::span(folded).subspan(c * fan_in, fan_in)) {
        weight *= static_cast<float>(factor);
      }
    } else {
      const double shift = first_bias.numbers.empty() ? 0 : first_bias.numbers[c];
      folded[c] += static_cast<float>((shift - mean.numbers[c]) * factor);
    }
  }
  return model::Values::own(std::move(folded));
}

}  // namespace rectifier::plan
