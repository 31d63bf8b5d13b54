#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/model_file.h"
#include "model/network.h"
#include "rectifier/observer.h"

// Trained networks from anywhere, as models.
namespace rectifier::exchange {

/// True for "hf:owner/name[@revision]".
bool names_hub_model(std::string_view source);

/// The hub's model is not cached, and the hub cannot be reached or may not be asked.
class HubUnreachable : public InputError {
 public:
  using InputError::InputError;
};

/// What a file does not say, or says otherwise than is wanted.
struct Hints {
  std::optional<std::string> network;  ///< a preset or a TOML file, for safetensors
  std::optional<model::Size> size;     ///< of the input
  /// What an ONNX graph takes: "torchvision", "unit", "signed", "bytes" or "caffe".
  std::optional<std::string> pixels;
};

/// `source` is one of our model files or run folders, an ONNX file, safetensors with torchvision's
/// or timm's names, a folder with the hub's files, or "hf:owner/name[@revision]".
/// The observer hears what is downloaded and how far that has come, and can stop it.
model::Model import_model(const std::string& source, Observer& observer, const Hints& hints = {});

}  // namespace rectifier::exchange
