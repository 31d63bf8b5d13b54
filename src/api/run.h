#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/report.h"
#include "api/session.h"
#include "data/training_data.h"
#include "model/model_file.h"
#include "plan/engine.h"
#include "train/clock.h"
#include "train/config.h"
#include "train/run_folder.h"
#include "train/schedule.h"
#include "train/state.h"

namespace rectifier::api {

struct Checkpoint {
  model::Model model;
  train::State state;
};

/// What a run starts from, beside its folder.
struct Start {
  std::optional<Checkpoint> checkpoint;
  std::optional<model::Model> source;  ///< to fine-tune, on a rank that may not see the folder
};

/// A run made ready to train, from its start or from a checkpoint: its data are read, its network
/// is planned, and its config.toml and split.csv are written. Among ranks, each makes one, and
/// the first writes.
class Run {
 public:
  /// A time budget counts from the start of `clock`.
  Run(train::RunFiles files, train::Config config, data::Dataset dataset, Start from,
      Session& session, Observer& observer, const train::Stopwatch& clock);

  /// Gives the finished epochs.
  std::vector<Epoch> train();

 private:
  void read_data(data::Dataset dataset, const data::View& view, const model::Graph& graph);
  void start(data::Dataset dataset, std::optional<model::Model> loaded,
             const train::Stopwatch& clock);
  model::ValueSource fresh_values() const;
  void fit_to_time(const model::ValueSource& weights, const train::Stopwatch& clock);
  void go_on(data::Dataset dataset, const Checkpoint& checkpoint);
  model::Graph learning(const model::Graph& graph) const;
  plan::Options options_for(const model::Graph& learning, int batch);
  void plan_network();
  void announce();
  void announce_ranks();
  std::string summary() const;
  RunReport report_of(const std::vector<Epoch>& history) const;
  void publish(const train::State& state) const;

  train::RunFiles files_;
  train::Config config_;
  Session& session_;
  Observer& observer_;

  model::Model model_;  // without tensors
  train::Length length_;
  train::State state_;
  plan::Options options_;
  std::optional<data::TrainingData> data_;
  std::optional<plan::Engine> engine_;
  std::vector<std::string> warnings_;
};

}  // namespace rectifier::api
