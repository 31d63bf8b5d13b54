#pragma once

#include <functional>
#include <vector>

#include "model/model_file.h"
#include "plan/engine.h"
#include "train/clock.h"
#include "train/recipe.h"
#include "train/run_folder.h"
#include "train/state.h"

namespace rectifier::train {

/// A tensor that was about to be kept holds a NaN or an infinity.
class NotFinite : public Error {
 public:
  using Error::Error;
};

/// Gives the engine the weights and slots that Checkpoints saved in `file`.
void restore(plan::Engine& engine, const model::Model& saved, const std::filesystem::path& file);

/// Writes what is made from the finished epochs: metrics.csv and the report.
using Publish = std::function<void(const State&)>;

/// Keeps best.safetensors and last.safetensors, and decides when saving is worth its time.
///
/// Until the run ends, last.safetensors also holds the optimiser's slots and the State, so one
/// rename commits a checkpoint. A new best model is staged before that rename and put in place
/// after it; RunFolder::recover settles a kill in between.
class Checkpoints {
 public:
  /// `model` has everything but the tensors, which come from the engine.
  Checkpoints(RunFiles files, const Recipe& recipe, model::Model model, const plan::Engine& engine,
              Publish publish);

  /// The longest time between checkpoints has passed.
  bool overdue() const;
  /// Saving now keeps within its share of the run's time.
  bool affordable() const;

  /// Says that the engine's weights, after `epoch`, are the best so far. Before the next step,
  /// either save() them or hold_best().
  void mark_best(int epoch);
  /// Copies those weights into memory, for the next save().
  void hold_best();

  /// Throws NotFinite, and changes no file, if a tensor is not finite.
  void save(const State& state);
  /// Writes a held best model alone, for a run that cannot go on.
  void rescue_best();

 private:
  model::ValueSource checked(model::ValueSource source) const;
  model::ValueSource predicting_weights() const;
  model::SlotValues slot(plan::Slot which) const;
  void write_best(const std::filesystem::path& path) const;
  void write_last(const State& state) const;

  RunFiles files_;
  model::Model model_;
  const plan::Engine& engine_;
  Publish publish_;
  double longest_interval_;
  double share_;
  double cost_;  // of the last save in seconds, or a guess at the first
  Stopwatch since_save_;

  int unsaved_best_ = 0;  // its epoch
  bool held_ = false;
  std::vector<std::vector<float>> held_weights_;
};

}  // namespace rectifier::train
