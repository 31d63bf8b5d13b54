#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "api/probe.h"
#include "plan/engine.h"
#include "rectifier/devices.h"
#include "train/recipe.h"

namespace rectifier::api {

/// A settled recipe's training step on random pixels, warmed up and ready to be timed.
class StepTimer {
 public:
  StepTimer(const train::Recipe& recipe, const model::Graph& graph, int batch,
            const Compute& compute, ThreadPool& pool, Observer& observer);

  /// The seconds of one step: the mean of as many as take about `span`, or of a few dozen.
  double seconds_each(double span);

 private:
  double time(int steps);

  Observer& observer_;
  std::unique_ptr<backend::Backend> backend_;
  Probe noise_;
  std::vector<Sample> samples_;
  plan::Engine engine_;
  int64_t steps_ = 0;
  double latest_ = 0;
};

/// The ratio of the two steps' times, in each of a few rounds. They take short turns, since a
/// machine's speed drifts by more than a close pair differs.
std::vector<double> time_ratios(StepTimer& first, StepTimer& second);
/// About how long that takes, given the seconds of one step of each.
double seconds_to_compare(double both_steps);

}  // namespace rectifier::api
