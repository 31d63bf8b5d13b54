#pragma once

#include <optional>
#include <vector>

#include "cluster/ranks.h"
#include "data/training_data.h"
#include "evaluate/metrics.h"
#include "plan/engine.h"

namespace rectifier::train {

struct Validation {
  Scores scores;
  std::vector<evaluate::ImageOutcome> outcomes;  ///< in the data set's order
};

/// Scores each validation image on one rank, and gives all ranks the result. `share` is what the
/// engine reads of a batch. Nothing if `should_stop` on any rank.
std::optional<Validation> validate(plan::Engine& engine, const data::TrainingData& data,
                                   const data::Share& share, const cluster::Ranks& ranks,
                                   FunctionRef<bool()> should_stop);

}  // namespace rectifier::train
