#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/session.h"
#include "data/training_data.h"
#include "model/model_file.h"
#include "plan/engine.h"
#include "train/config.h"
#include "train/run_folder.h"
#include "train/state.h"

namespace rectifier::api {

struct Checkpoint {
  model::Model model;
  train::State state;
};

/// A run made ready to train, from its start or from a checkpoint: its data are read, its network
/// is planned, and its config.toml and split.csv are written.
class Run {
 public:
  Run(train::RunFiles files, train::Config config, data::Dataset dataset,
      std::optional<Checkpoint> checkpoint, Session& session, Observer& observer);

  /// Gives the finished epochs.
  std::vector<Epoch> train();

 private:
  void read_data(data::Dataset dataset, const data::View& view);
  void start(data::Dataset dataset);
  void go_on(data::Dataset dataset, const Checkpoint& checkpoint);
  void plan_network();
  void announce();
  std::string summary() const;
  void publish(const train::State& state) const;

  train::RunFiles files_;
  train::Config config_;
  Session& session_;
  Observer& observer_;

  model::Model model_;  // without tensors
  train::State state_;
  std::optional<data::TrainingData> data_;
  std::optional<plan::Engine> engine_;
  std::vector<std::string> warnings_;
};

}  // namespace rectifier::api
