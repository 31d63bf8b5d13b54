#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"

namespace rectifier {

struct EvaluateOptions {
  std::filesystem::path model;  ///< a model file, or a run folder for its best model
  std::filesystem::path data;
  bool strict = false;  ///< refuse at the first file that would be skipped
  Compute compute;
};

struct ClassScore {
  std::string name;
  int64_t images = 0;     ///< that have this label
  int64_t correct = 0;    ///< of those, the ones whose best class it is
  int64_t predicted = 0;  ///< of all images, the ones whose best class it is
};

struct Evaluation {
  Scores scores;
  std::vector<ClassScore> per_class;  ///< in the model's order
  std::vector<SkippedFile> skipped;
};

/// Scores the centre view of the validation images, each once. On the data that the model's run
/// was trained on, those are the run's own; data without a validation split are taken whole.
Evaluation evaluate_model(const EvaluateOptions& options, Observer& observer);

}  // namespace rectifier
