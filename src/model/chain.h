#pragma once

#include <string>

#include "model/graph.h"

namespace rectifier::model {

/// The graph of `layers` on an input of that size. They may be a description's, or another graph's
/// nodes after its input: each has a name, a layer and inputs.
template <class Layers>
Graph graph_of_layers(const std::string& name, const Layers& layers, int height, int width) {
  Graph graph = start_graph(name, height, width);
  for (const auto& one : layers) graph.append(one.name, one.layer, one.inputs);
  return graph;
}

}  // namespace rectifier::model
