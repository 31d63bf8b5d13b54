#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "rectifier/observer.h"

namespace rectifier {

/// A model that was written.
struct Exchanged {
  std::filesystem::path path;
  std::string network;
  int height = 0;  ///< of the input
  int width = 0;
  int classes = 0;
  int64_t parameters = 0;
};

struct ImportOptions {
  /// An ONNX or safetensors file, a folder with timm's files, or "hf:owner/name[@revision]".
  std::string source;
  std::filesystem::path out;  ///< a .safetensors file

  std::optional<std::string> model;  ///< the network, for safetensors whose names do not tell it
  std::optional<std::filesystem::path> classes;  ///< a name a line, or JSON
  std::optional<std::string> size;               ///< of the input: "224", or "96x128"
  /// What an ONNX graph takes: "torchvision", "unit", "signed", "bytes" or "caffe".
  std::optional<std::string> pixels;
};

/// Makes a model file of another tool's classifier.
Exchanged import_model(const ImportOptions& options, Observer& observer);

struct ExportOptions {
  std::filesystem::path model;  ///< a model file or a run folder
  std::filesystem::path out;    ///< an .onnx file
};

/// Writes ONNX that takes `image` (N x 3 x H x W, RGB from 0 to 1) and gives `probabilities`.
Exchanged export_model(const ExportOptions& options);

}  // namespace rectifier
