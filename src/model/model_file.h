#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/safetensors.h"
#include "model/values.h"

namespace rectifier::model {

/// What an optimiser keeps beside some of the parameters.
struct SlotValues {
  std::vector<int> parameters;  ///< those that have the slot, as indices of Graph::parameters
  ValueSource values;           ///< takes those indices only
};

/// All that a prediction needs. docs/formats.md describes the file.
struct Model {
  static constexpr int format_version = 2;

  Graph graph;
  std::vector<std::string> classes;  ///< a name for each output, in UTF-8
  Preprocessing preprocessing;
  ValueSource weights;
  /// A checkpoint's optimiser state, so that one atomic file holds a whole resume. Otherwise empty.
  SlotValues velocities;
  SlotValues squares;
  SlotValues averages;
  /// Whatever else the writer wants to find again, such as the trainer's state.
  Metadata extra;
};

/// Atomic. Tensors are asked for and written one at a time.
void save_model(const std::filesystem::path& path, const Model& model);

/// Maps the file; the sources look at it in place and keep it alive. Refuses a truncated, foreign
/// or newer file with the reason.
Model load_model(const std::filesystem::path& path);
Model load_model(const SafetensorsFile& file);

/// False for tensors that another tool wrote.
bool holds_model(const SafetensorsFile& file);

}  // namespace rectifier::model
