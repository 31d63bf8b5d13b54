#pragma once

#include <filesystem>

#include "model/model_file.h"

namespace rectifier::exchange {

constexpr int exported_opset = 17;

/// Writes a graph from `image` (N x 3 x H x W, RGB from 0 to 1) to `probabilities`, atomically.
void export_onnx(const model::Model& model, const std::filesystem::path& path);

/// Whether export_onnx wrote the file. Refuses one that is not ONNX.
bool is_exported(const std::filesystem::path& path);

}  // namespace rectifier::exchange
