#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/values.h"

namespace rectifier::plan {

/// Variances over all images, positions and channels of a layer's product, before its bias.
struct LayerSignal {
  std::string layer;
  double forward = 0;
  double backward = 0;  ///< of the gradient of each image's own loss
};

/// One training pass over labelled samples, for each layer that has weights, frozen or not.
std::vector<LayerSignal> measure_signal(backend::Backend& backend, const model::Graph& graph,
                                        const model::Normalisation& normalisation,
                                        const model::ValueSource& weights,
                                        std::span<const Sample> samples);

}  // namespace rectifier::plan
