#pragma once

#include <map>
#include <vector>

#include "model/graph.h"
#include "model/values.h"
#include "plan/options.h"

namespace rectifier::plan {

/// A graph as it is run: each batch normalisation that no step changes is folded into the product
/// before it, where that does not change either. Nodes and parameters keep their indices.
class FoldedGraph {
 public:
  FoldedGraph(model::Graph graph, const Options& options);

  const model::Graph& graph() const { return graph_; }
  /// A parameter's values in graph(), from those of the graph that was given.
  model::Values values(int parameter, const model::ValueSource& source) const;

 private:
  struct Fold {
    std::vector<int> product;  ///< its parameters: weights, and perhaps a bias
    std::vector<int> norm;     ///< scale, bias, mean, variance
    float epsilon;
  };

  model::Graph graph_;
  std::map<int, Fold>
      folds_;  ///< by the index of the weights, and again by that of the norm's bias
};

}  // namespace rectifier::plan
