#include "api/run.h"

#include <algorithm>
#include <utility>

#include "api/job.h"
#include "api/networks.h"
#include "api/splits.h"
#include "base/error.h"
#include "base/files.h"
#include "model/initialisation.h"
#include "report/run_report.h"
#include "train/history.h"
#include "train/settle.h"
#include "train/trainer.h"

namespace rectifier::api {

Run::Run(train::RunFiles files, train::Config config, data::Dataset dataset,
         std::optional<Checkpoint> checkpoint, Session& session, Observer& observer)
    : files_(std::move(files)), config_(std::move(config)), session_(session), observer_(observer) {
  if (checkpoint) {
    go_on(std::move(dataset), *checkpoint);
  } else {
    start(std::move(dataset));
  }
  write_file(files_.config(), to_toml(config_));
  announce();
  // A kill may have come between the checkpoint and what is made from it.
  if (checkpoint) publish(state_);
}

std::vector<Epoch> Run::train() {
  train::Checkpoints checkpoints(files_, config_.recipe, model_, *engine_,
                                 [this](const train::State& state) { publish(state); });
  train::Trainer trainer(
      {config_.recipe, files_, *data_, *session_.backend, *engine_, checkpoints, observer_},
      state_);
  return trainer.run().history;
}

void Run::read_data(data::Dataset dataset, const data::View& view) {
  data::TrainingOptions options = train::data_options(config_.recipe, view);
  options.strict = config_.strict;
  options.split.resuming = std::filesystem::exists(files_.split());
  options.split.file = options.split.resuming ? files_.split() : config_.split_file;
  try {
    data_.emplace(std::move(dataset), options, session_.pool, reading_progress(observer_));
  } catch (const Stopped&) {
    throw Stopped("Stopped while reading the images; resume with: " + files_.resume_command());
  }
  if (!options.split.resuming) data_->save_split(files_.split());
}

void Run::start(data::Dataset dataset) {
  const train::Recipe& recipe = config_.recipe;
  const bool given_split = dataset.count(data::Split::validation) > 0 && config_.split_file.empty();
  model::Network network = train::build_network(recipe, static_cast<int>(dataset.classes.size()));
  const data::View view = train::view_for(recipe, network);
  read_data(std::move(dataset), view);

  model_ = {std::move(network.graph), data_->dataset().classes,
            train::preprocessing_for(recipe, view, data_->statistics())};
  tie_to_split(model_, files_.split(), !given_split);
  plan_network();
  engine_->load_weights(model::initial_values(model_.graph, recipe.seed, session_.pool));
}

void Run::go_on(data::Dataset dataset, const Checkpoint& checkpoint) {
  const model::Model& saved = checkpoint.model;
  if (!std::filesystem::exists(files_.split())) {
    refuse("{} is missing; put it back, or start a new run.", files_.split().string());
  }
  read_data(std::move(dataset), view_of(saved));
  model_ = {saved.graph, saved.classes, saved.preprocessing};
  tie_to_split(model_, files_.split(), false);
  state_ = checkpoint.state;
  if (state_.hardware == session_.backend->description()) {
    session_.backend->restore_tuning(state_.tuning);
  } else {
    observer_.notice(fmt::format("The run was on {}, so it will round differently from here on.",
                                 state_.hardware));
  }
  plan_network();
  if (state_.batch_size != checkpoint.state.batch_size) {
    refuse("The batch in {} has been changed; set it back to {}.", files_.config().string(),
           checkpoint.state.batch_size);
  }
  engine_->load_weights(saved.weights);
  engine_->load_velocities(saved.velocities);
}

void Run::plan_network() {
  state_.batch_size =
      static_cast<int>(std::min<int64_t>(config_.recipe.batch.value(), data_->training_images()));
  plan::Options options = train::training_options(config_.recipe, state_.batch_size);
  options.micro_batch = config_.micro_batch;
  engine_.emplace(*session_.backend, model_.graph, model_.preprocessing.normalisation, options);
  config_.micro_batch = engine_->summary().micro_batch;
  session_.backend->expect_images(data_->cached_keys(), data_->cached_bytes());
}

void Run::announce() {
  for (const std::string& note : data_->findings().notes) observer_.notice(note);
  warn_of_skipped(data_->findings().skipped, observer_);
  if (std::string warning = imbalance_warning(*data_);
      !warning.empty() && !config_.recipe.rebalance) {
    observer_.warning(warning);
    warnings_.push_back(std::move(warning));
  }
  const train::Recipe& recipe = config_.recipe;
  const std::string split = config_.micro_batch < state_.batch_size
                                ? fmt::format(" ({} at a time)", config_.micro_batch)
                                : "";
  observer_.notice(summary());
  observer_.notice(fmt::format("Recipe {}: {} epochs, batch {}{}, rate {:.3g}{}; saving to {}.",
                               config_.recipe_name, recipe.epochs.value(), state_.batch_size, split,
                               recipe.lr, recipe.flip.value() ? ", mirroring images" : "",
                               files_.folder.string()));
}

std::string Run::summary() const {
  const Shape input = model_.graph.input_shape();
  return fmt::format(
      "{} at {}x{} with {} parameters, on {}; {} classes, {} training and {} validation images.",
      model_.graph.name, input.height, input.width,
      fmt::group_digits(model_.graph.parameter_count()), session_.description(),
      model_.classes.size(), fmt::group_digits(data_->training_images()),
      fmt::group_digits(data_->validation_images()));
}

void Run::publish(const train::State& state) const {
  write_file(files_.metrics(), train::metrics_csv(state.history));
  write_file(
      files_.report(),
      report::run_report({.title = files_.folder.filename().string(),
                          .summary = summary(),
                          .warnings = warnings_,
                          .history = state.history,
                          .epochs = config_.recipe.epochs.value(),
                          .best_epoch = train::best_epoch(state.history, config_.recipe.rebalance),
                          .settings = to_toml(config_)}));
}

}  // namespace rectifier::api
