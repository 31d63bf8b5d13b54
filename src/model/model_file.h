#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/safetensors.h"
#include "model/values.h"

namespace rectifier::model {

/// All that a prediction needs. docs/formats.md describes the file.
struct Model {
  static constexpr int format_version = 1;

  Graph graph;
  std::vector<std::string> classes;  ///< a name for each output, in UTF-8
  Preprocessing preprocessing;
  ValueSource weights;
  /// Optional: a checkpoint's momentum, so that one atomic file holds a whole resume.
  ValueSource velocities;
  /// Whatever else the writer wants to find again, such as the trainer's state.
  Metadata extra;
};

/// Atomic. Tensors are asked for and written one at a time.
void save_model(const std::filesystem::path& path, const Model& model);

/// Maps the file; the sources look at it in place and keep it alive. Refuses a truncated, foreign
/// or newer file with the reason.
Model load_model(const std::filesystem::path& path);

}  // namespace rectifier::model
