#pragma once

#include <cstdint>
#include <span>

#include "rectifier/observer.h"
#include "train/recipe.h"

// The rate is a pure function of the step and the finished epochs, so a resume needs no more.
namespace rectifier::train {

/// How often the plateau schedule has lowered the rate after these epochs: once each time that the
/// error has set no new low for `plateau_patience` epochs.
int plateau_drops(const Recipe& recipe, std::span<const Epoch> history);

/// The rate of step number `step` (from 0) of `steps`, after `drops` drops on plateaus.
double learning_rate(const Recipe& recipe, int64_t step, int64_t steps, int drops);

}  // namespace rectifier::train
