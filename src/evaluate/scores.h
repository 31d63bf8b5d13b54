#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/operations.h"
#include "rectifier/metrics.h"

namespace rectifier::evaluate {

/// Whether one class is likelier than another. Of two equals the earlier comes first.
inline bool ranks_before(std::span<const float> probabilities, int first, int second) {
  return probabilities[first] != probabilities[second]
             ? probabilities[first] > probabilities[second]
             : first < second;
}

/// The `count` likeliest classes, or all if there are fewer.
std::vector<int> top_classes(std::span<const float> probabilities, int count);

/// What is best summed from the logits: probabilities that underflow to 0 would lose both.
struct LogitSums {
  double loss = 0;
  int64_t top5_errors = 0;

  void add(const backend::Totals& totals) {
    loss += totals.loss;
    top5_errors += static_cast<int64_t>(totals.top5_errors);
  }
};

/// Needs at least one image.
Scores scores_of(std::span<const ClassScore> classes, const LogitSums& sums);

}  // namespace rectifier::evaluate
