#include "evaluate/metrics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace rectifier::evaluate {
namespace {

std::vector<Confusion> confusion_of(std::span<const ImageOutcome> outcomes) {
  std::vector<std::pair<int, int>> pairs;
  pairs.reserve(outcomes.size());
  for (const ImageOutcome& outcome : outcomes) {
    pairs.emplace_back(outcome.label, outcome.best[0].label);
  }
  std::ranges::sort(pairs);
  std::vector<Confusion> cells;
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (i == 0 || pairs[i] != pairs[i - 1]) cells.push_back({pairs[i].first, pairs[i].second});
    ++cells.back().images;
  }
  return cells;
}

/// The odds of class 1. They order images as its probability does, and still tell them apart where
/// that has been rounded to 1.
double odds(const ImageOutcome& outcome) {
  const int second = outcome.best[0].label == 1 ? 0 : 1;
  const double against = outcome.best[1 - second].probability;
  return against > 0 ? outcome.best[second].probability / against
                     : std::numeric_limits<double>::infinity();
}

/// The chance that an image of class 1 has higher odds than one of class 0. A tie counts half.
std::optional<double> roc_auc(std::span<const ImageOutcome> outcomes) {
  std::array<std::vector<double>, 2> by_label;
  for (const ImageOutcome& outcome : outcomes) by_label[outcome.label].push_back(odds(outcome));
  auto& [negatives, positives] = by_label;
  if (negatives.empty() || positives.empty()) return std::nullopt;
  std::ranges::sort(negatives);
  int64_t halves = 0;
  for (const double positive : positives) {
    const auto ties = std::ranges::equal_range(negatives, positive);
    halves += 2 * (ties.begin() - negatives.begin()) + std::ssize(ties);
  }
  return static_cast<double>(halves) / static_cast<double>(2 * negatives.size() * positives.size());
}

}  // namespace

ImageOutcome outcome_of(uint32_t item, int label, std::span<const float> probabilities) {
  ImageOutcome outcome{.item = item, .label = label, .label_probability = probabilities[label]};
  for (int other = 0; other < std::ssize(probabilities); ++other) {
    if (ranks_before(probabilities, other, label)) ++outcome.rank;
  }
  std::ranges::transform(top_classes(probabilities, ImageOutcome::kept), outcome.best.begin(),
                         [&](int best) { return Ranked{best, probabilities[best]}; });
  return outcome;
}

Interval wilson_interval(int64_t hits, int64_t trials) {
  constexpr double z = 1.959963984540054;  // the normal distribution's 97.5% point
  const auto k = static_cast<double>(hits);
  const auto n = static_cast<double>(trials);
  const double centre = (k + z * z / 2) / (n + z * z);
  const double reach = z * std::sqrt(k * (n - k) / n + z * z / 4) / (n + z * z);
  return {hits == 0 ? 0 : centre - reach, hits == trials ? 1 : centre + reach};
}

Metrics measure(std::span<const ImageOutcome> outcomes, const std::vector<std::string>& classes,
                std::optional<LogitSums> exact) {
  Metrics metrics;
  for (const std::string& name : classes) metrics.per_class.push_back({name});
  LogitSums rounded;
  for (const ImageOutcome& outcome : outcomes) {
    ClassScore& score = metrics.per_class[outcome.label];
    ++score.images;
    ++metrics.per_class[outcome.best[0].label].predicted;
    if (outcome.correct()) ++score.correct;
    ++(outcome.rank < 5 ? score.top5_correct : rounded.top5_errors);
    rounded.loss -=
        std::log(double{std::max(outcome.label_probability, std::numeric_limits<float>::min())});
  }
  const LogitSums sums = exact.value_or(rounded);
  const int64_t images = std::ssize(outcomes);
  metrics.scores = scores_of(metrics.per_class, sums);
  metrics.top1_interval =
      wilson_interval(images - std::ranges::count_if(outcomes, &ImageOutcome::correct), images);
  if (metrics.scores.top5_error) metrics.top5_interval = wilson_interval(sums.top5_errors, images);
  if (classes.size() == 2) metrics.roc_auc = roc_auc(outcomes);
  metrics.confusion = confusion_of(outcomes);
  return metrics;
}

}  // namespace rectifier::evaluate
