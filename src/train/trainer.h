#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "data/training_data.h"
#include "plan/engine.h"
#include "rectifier/observer.h"
#include "train/checkpoints.h"
#include "train/clock.h"
#include "train/recipe.h"
#include "train/state.h"

namespace rectifier::train {

/// The training loop. Between epochs' ends it waits for the device only a few times a second.
class Trainer {
 public:
  struct Parts {
    const Recipe& recipe;  ///< settled
    const RunFiles& files;
    const data::TrainingData& data;
    backend::Backend& backend;
    plan::Engine& engine;  ///< with the weights and velocities that belong to the State
    Checkpoints& checkpoints;
    Observer& observer;
  };

  Trainer(const Parts& parts, State state);

  /// Trains to the last epoch. Throws Stopped, after saving, if the observer asks, and Error if the
  /// loss or a weight stops being finite.
  State run();

 private:
  void train_epoch();
  std::optional<Scores> validate();
  void end_epoch();

  double rate(int64_t step) const;
  int64_t steps_done() const;
  void read_totals();
  void show_progress();
  void warn_if_stuck(double loss);
  void save();
  [[noreturn]] void stop();
  [[noreturn]] void give_up(const std::string& what, int64_t step);

  Parts parts_;
  State state_;
  int epochs_;
  int64_t steps_per_epoch_;
  int drops_;
  Ticker ticker_;
  bool warned_ = false;
};

}  // namespace rectifier::train
