#include "evaluate/scores.h"

#include <algorithm>
#include <numeric>

namespace rectifier::evaluate {

std::vector<int> top_classes(std::span<const float> probabilities, int count) {
  std::vector<int> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min<int64_t>(count, std::ssize(order));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](int left, int right) { return ranks_before(probabilities, left, right); });
  order.erase(end, order.end());
  return order;
}

Scores scores_of(std::span<const ClassScore> classes, const LogitSums& sums) {
  Scores scores;
  int64_t correct = 0;
  int classes_seen = 0;
  for (const ClassScore& tally : classes) {
    if (tally.images == 0) continue;
    scores.images += tally.images;
    correct += tally.correct;
    scores.balanced_accuracy += *tally.recall();
    ++classes_seen;
  }
  const auto images = static_cast<double>(scores.images);
  scores.balanced_accuracy /= classes_seen;
  scores.loss = sums.loss / images;
  scores.top1_error = static_cast<double>(scores.images - correct) / images;
  if (classes.size() > 5) scores.top5_error = static_cast<double>(sums.top5_errors) / images;
  return scores;
}

}  // namespace rectifier::evaluate
