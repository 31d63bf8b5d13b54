#pragma once

#include <optional>
#include <string>

#include "model/model_file.h"
#include "model/network.h"
#include "model/safetensors.h"
#include "rectifier/observer.h"

namespace rectifier::exchange {

/// The graph and the weights of a model, from a PyTorch module's tensors. torchvision's and timm's
/// names for AlexNet, VGG and ResNet tell the network. Any other needs `network`, and either
/// Rectifier's names or numbered ones such as conv1, bn1 and fc1.
model::Model read_state_dict(const model::SafetensorsFile& file,
                             const std::optional<std::string>& network,
                             std::optional<model::Size> size, Observer& observer);

}  // namespace rectifier::exchange
