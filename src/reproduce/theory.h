#pragma once

#include <span>
#include <vector>

#include "model/graph.h"
#include "rectifier/network.h"
#include "reproduce/outcome.h"

namespace rectifier::reproduce {

/// Sets the variances that were measured in `layers`, one for each node, beside He et al.'s
/// derivation. That covers the chain of convolutions, rectifiers and max pools with which the
/// network starts. It takes the first convolution's outputs and the last one's gradient as given.
std::vector<LayerVariances> beside_theory(const model::Graph& graph,
                                          std::span<const LayerInfo> layers);

/// The convolutions of that chain.
int derived_layers(const model::Graph& graph);

}  // namespace rectifier::reproduce
