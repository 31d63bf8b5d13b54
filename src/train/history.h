#pragma once

#include <span>
#include <string>

#include "rectifier/observer.h"

// What a run's finished epochs say.
namespace rectifier::train {

/// The error by which epochs are compared: top-1 on the validation images, by class if `balanced`.
/// Without validation images it is the training error.
double watched_error(const Epoch& epoch, bool balanced);

/// The number of the epoch with the lowest error, and of those the lowest validation loss. Without
/// validation images it is the last. 0 if there is none.
int best_epoch(std::span<const Epoch> history, bool balanced);

/// The text of metrics.csv.
std::string metrics_csv(std::span<const Epoch> history);

}  // namespace rectifier::train
