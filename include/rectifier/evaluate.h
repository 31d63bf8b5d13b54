#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/metrics.h"
#include "rectifier/observer.h"
#include "rectifier/protocol.h"

namespace rectifier {

struct EvaluateOptions {
  std::filesystem::path model;  ///< a model file, or a run folder for its best model
  std::filesystem::path data;
  bool strict = false;  ///< refuse at the first file that would be skipped
  Compute compute;
  TestProtocol protocol;
  /// Another model with the same class names, scored alone with the same views and scales.
  std::optional<std::filesystem::path> against;
  std::optional<std::filesystem::path> csv;     ///< also write a row an image to this file
  std::optional<std::filesystem::path> report;  ///< also write a page to this file
};

/// How the other model did on the same images. Its classes are in the first model's order.
struct Comparison : Metrics {
  std::filesystem::path model;
  int64_t fixed = 0;   ///< images that only the first model gets right
  int64_t broken = 0;  ///< images that only this one gets right
};

struct Evaluation : Metrics {
  std::vector<SkippedFile> skipped;
  std::optional<Comparison> against;
};

/// Scores the validation images, each once. On the data that the model's run was trained on, those
/// are the run's own; data without a validation split are taken whole. Of several ranks, all but
/// the first get an empty result.
Evaluation evaluate_model(const EvaluateOptions& options, Observer& observer);

}  // namespace rectifier
