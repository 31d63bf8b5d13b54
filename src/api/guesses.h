#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/job.h"
#include "evaluate/scores.h"
#include "model/model_file.h"
#include "rectifier/predict.h"

namespace rectifier::api {

/// Checks --top, and gives the number of classes to name for each image.
inline int guess_count(std::optional<int> top, const model::Model& model) {
  constexpr int usual = 5;
  return std::min(model.graph.classes(),
                  count_option(top, "--top", model::limits::channels, usual));
}

inline std::vector<Guess> guesses(std::span<const float> probabilities,
                                  const std::vector<std::string>& classes, int count) {
  std::vector<Guess> result;
  for (const int label : evaluate::top_classes(probabilities, count)) {
    result.push_back({classes[label], probabilities[label]});
  }
  return result;
}

}  // namespace rectifier::api
