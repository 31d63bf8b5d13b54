#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "evaluate/scores.h"
#include "rectifier/metrics.h"

// What is kept of each scored image, and the figures that follow from that. Memory grows with the
// images plus the classes, never with their product.
namespace rectifier::evaluate {

struct Ranked {
  int label = -1;  ///< -1 past the last class
  float probability = 0;
};

struct ImageOutcome {
  static constexpr int kept = 5;

  uint32_t item = 0;  ///< an index into Dataset::items
  int label = -1;     ///< the true class
  int rank = 0;       ///< of the true class, from 0. Of two equals the earlier class comes first
  float label_probability = 0;
  std::array<Ranked, kept> best{};  ///< the likeliest first

  bool correct() const { return rank == 0; }
};

/// `probabilities` has one for each class.
ImageOutcome outcome_of(uint32_t item, int label, std::span<const float> probabilities);

/// Needs at least one image. Without `exact`, the loss and the top-5 error come from the outcomes.
Metrics measure(std::span<const ImageOutcome> outcomes, const std::vector<std::string>& classes,
                std::optional<LogitSums> exact = {});

Interval wilson_interval(int64_t hits, int64_t trials);

}  // namespace rectifier::evaluate
