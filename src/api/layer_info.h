#pragma once

#include <vector>

#include "model/model_file.h"
#include "rectifier/network.h"

namespace rectifier::api {

/// One for each node. Slopes are given only if the model has weights.
std::vector<LayerInfo> layer_infos(const model::Model& model);

}  // namespace rectifier::api
