#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/metrics.h"

namespace rectifier::reproduce {

/// One direction of a convolution's variance.
struct Variance {
  double measured = 0;
  double theory = 0;  ///< by He et al.'s derivation, which leaves pools and padding out
  Interval allowed;   ///< the theory with the least and the most that those can add
};

struct LayerVariances {
  std::string layer;
  Variance forward;
  Variance backward;
};

struct LayerSlope {
  std::string layer;
  double mean = 0;
};

/// What one variant gave with one seed. It is all that the report needs of a run.
struct Outcome {
  /// A line for each thing that decides the result. Only an equal one may be resumed or kept.
  std::vector<std::string> signature;
  bool done = false;
  int seed = 0;
  std::string device;
  std::optional<double> lr;  ///< where the variant tries several
  bool diverged = false;
  double seconds = 0;  ///< in the call that finished it

  int64_t epoch_steps = 0;
  double chance_error = 0;
  // By epoch.
  std::vector<double> train_error;
  std::vector<double> train_loss;
  std::vector<double> validation_error;

  // Of the last model, since the best was chosen by these very images.
  std::optional<double> top1_error;
  std::optional<double> top5_error;
  std::optional<double> images_per_second;
  std::vector<LayerSlope> slopes;
  std::vector<LayerVariances> variances;
  /// Of two variants' steps that were timed in turns: the ratio in each round.
  std::vector<double> time_ratios;
};

}  // namespace rectifier::reproduce
