#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "data/training_data.h"
#include "plan/engine.h"
#include "train/schedule.h"

// From a time budget to a number of steps, which the run then keeps to whatever the clock says.
namespace rectifier::train {

/// In seconds.
struct Pace {
  double step = 0;
  double prediction = 0;  ///< of one image
};

/// Times a few steps, for a small share of `budget` seconds. The engine's state is spoilt.
/// `between_steps` may throw, to stop it.
Pace measure_pace(plan::Engine& engine, const data::TrainingData& data, const cluster::Ranks& ranks,
                  const data::Epoch& epoch, double budget, FunctionRef<void()> between_steps);

/// The steps that fit in `seconds` beside the run's predictions; 0 or less if none does.
int64_t steps_within(double seconds, const Pace& pace, const Length& length,
                     int64_t validation_images);

}  // namespace rectifier::train
