#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "data/training_data.h"
#include "evaluate/metrics.h"
#include "plan/engine.h"
#include "rectifier/observer.h"
#include "train/checkpoints.h"
#include "train/clock.h"
#include "train/recipe.h"
#include "train/regression.h"
#include "train/schedule.h"
#include "train/state.h"
#include "train/validation.h"

namespace rectifier::train {

/// The loss or a weight has stopped being finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

/// The training loop. Between epochs' ends it waits for the device only a few times a second.
class Trainer {
 public:
  struct Parts {
    const Recipe& recipe;  ///< settled
    const model::Graph& graph;
    Length length;
    const RunFiles& files;
    const data::TrainingData& data;
    ThreadPool& pool;
    backend::Backend& backend;
    plan::Engine& engine;  ///< with the weights and slots that belong to the State
    Checkpoints& checkpoints;
    Observer& observer;
    const cluster::Ranks& ranks;  ///< each runs a trainer, and only the first one's saves
    bool in_lanes;                ///< see data::Epoch
  };

  Trainer(const Parts& parts, State state);

  /// Trains to the run's end. Throws Stopped, after saving, if the observer asks, and Diverged if
  /// the loss or a weight stops being finite.
  State run();

  /// The best epoch's validation images; none if that epoch came before this trainer.
  const std::vector<evaluate::ImageOutcome>& best_outcomes() const { return best_outcomes_; }

 private:
  void fit_epoch();
  LabelledFeatures gather_features();
  void train_epoch();
  std::optional<Validation> validation();
  void end_epoch();

  data::Epoch epoch_under_way() const;
  bool stops_early() const;
  double rate(int64_t step) const;
  int64_t steps_done() const;
  void read_totals();
  void show_progress();
  void warn_if_stuck(double loss);
  void save();
  [[noreturn]] void stop();
  [[noreturn]] void give_up(const std::string& what, int64_t step);
  Diverged diverged(const std::string& what, int64_t step) const;

  Parts parts_;
  State state_;
  int drops_;
  std::vector<evaluate::ImageOutcome> best_outcomes_;
  Ticker ticker_;
  bool warned_ = false;
};

}  // namespace rectifier::train
