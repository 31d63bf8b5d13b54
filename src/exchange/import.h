#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/model_file.h"
#include "rectifier/observer.h"

// Trained networks from anywhere, as models.
namespace rectifier::exchange {

/// True for "hf:owner/name[@revision]".
bool names_hub_model(std::string_view source);

/// Whether import_model can have the hub's model without the network, which this never touches.
bool is_cached(const std::string& source);

/// The hub's model is not cached, and the hub cannot be reached or may not be asked.
class HubUnreachable : public InputError {
 public:
  using InputError::InputError;
};

/// `source` is one of our model files or run folders, an ONNX file, safetensors with torchvision's
/// or timm's names, a folder with the hub's files, or "hf:owner/name[@revision]". Those names tell
/// the network; `network`, a preset or a TOML file, gives it for safetensors whose names do not.
/// The observer hears what is downloaded and how far that has come, and can stop it.
model::Model import_model(const std::string& source, Observer& observer,
                          const std::optional<std::string>& network = std::nullopt);

}  // namespace rectifier::exchange
