#pragma once

#include <cstdint>
#include <span>

#include "model/graph.h"
#include "rectifier/observer.h"
#include "train/recipe.h"

// The rate is a pure function of the step and the finished epochs, so a resume needs no more.
namespace rectifier::train {

/// Whether any batch normalisation takes its statistics from the batch.
bool measures_statistics(const model::Graph& graph);

/// How a run is divided.
struct Length {
  /// If above 0, the first epoch takes no step, and fits the classifier to this many images.
  int64_t fitted_images = 0;
  int64_t epoch_steps = 0;  ///< the last epoch may have fewer
  int64_t steps = 0;
  int epochs = 0;

  /// In that many epochs from the start.
  int64_t steps_in(int64_t finished_epochs) const;
};

/// For a settled recipe, and the graph as the engine has it.
Length length_of(const Recipe& recipe, const model::Graph& graph, int64_t images, int batch);

/// How often the plateau schedule has lowered the rate after these epochs: once each time that the
/// error has set no new low for `plateau_patience` epochs.
int plateau_drops(const Recipe& recipe, std::span<const Epoch> history);

/// The rate of step number `step` (from 0) of `steps`, after `drops` drops on plateaus.
double learning_rate(const Recipe& recipe, int64_t step, int64_t steps, int drops);

}  // namespace rectifier::train
