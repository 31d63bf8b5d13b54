#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/operations.h"
#include "base/sample.h"
#include "rectifier/observer.h"

namespace rectifier::evaluate {

/// The `count` likeliest classes, or all if there are fewer. Of two equals the earlier comes first.
std::vector<int> top_classes(std::span<const float> probabilities, int count);

struct ClassTally {
  int64_t images = 0;
  int64_t correct = 0;
  int64_t predicted = 0;
};

/// Adds up a model's results on labelled images.
class Scorer {
 public:
  explicit Scorer(int classes) : tallies_(classes) {}

  /// Takes what Engine::predict gave for `samples`.
  void add(std::span<const Sample> samples, std::span<const float> probabilities,
           const backend::Totals& totals);

  /// Needs at least one image.
  Scores scores() const;
  const std::vector<ClassTally>& tallies() const { return tallies_; }

 private:
  std::vector<ClassTally> tallies_;
  // From the logits: probabilities that underflow to 0 would lose both.
  double loss_ = 0;
  double top5_errors_ = 0;
};

}  // namespace rectifier::evaluate
