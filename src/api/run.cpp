#include "api/run.h"

#include <algorithm>
#include <utility>

#include "api/job.h"
#include "api/networks.h"
#include "api/splits.h"
#include "base/error.h"
#include "base/files.h"
#include "data/file_names.h"
#include "data/split_file.h"
#include "data/whitening.h"
#include "model/initialisation.h"
#include "train/budget.h"
#include "train/duration.h"
#include "train/history.h"
#include "train/settle.h"
#include "train/trainer.h"
#include "train/transfer.h"

namespace rectifier::api {
namespace {

constexpr int64_t whitened_pixels = 5'000'000;

std::string tuning_plan(const train::Recipe& recipe) {
  const std::string& freeze = recipe.freeze.value();
  std::string frozen = fmt::format("The layers up to {} are frozen", freeze);
  if (freeze == "none") frozen = "No layer is frozen";
  if (freeze == "all") frozen = "Every loaded hidden layer is frozen";
  return fmt::format(
      "{} (--freeze){}.", frozen,
      recipe.fit_classifier.value_or(false) ? ", and epoch 1 fits only the last" : "");
}

/// Whether the run that made `source`, which was at `origin`, trained on most validation images.
bool has_seen_validation(const model::Model& source, const std::filesystem::path& origin,
                         const train::RunFiles& files, data::Dataset dataset) {
  const std::filesystem::path file =
      std::filesystem::is_directory(origin) ? train::RunFiles{origin}.best() : origin;
  std::erase_if(dataset.items,
                [](const data::Item& item) { return item.split != data::Split::validation; });
  return !dataset.items.empty() &&
         data::run_trained_on(
             dataset, split_of(source, std::filesystem::exists(file) ? file : files.source()));
}

}  // namespace

Run::Run(train::RunFiles files, train::Config config, data::Dataset dataset,
         std::optional<Checkpoint> checkpoint, Session& session, Observer& observer,
         const train::Stopwatch& clock)
    : files_(std::move(files)), config_(std::move(config)), session_(session), observer_(observer) {
  if (checkpoint) {
    go_on(std::move(dataset), *checkpoint);
  } else {
    start(std::move(dataset), clock);
  }
  write_file(files_.config(), to_toml(config_));
  announce();
  // A kill may have come between the checkpoint and what is made from it.
  if (checkpoint) publish(state_);
}

std::vector<Epoch> Run::train() {
  train::Checkpoints checkpoints(files_, config_.recipe, model_, *engine_,
                                 [this](const train::State& state) { publish(state); });
  train::Trainer trainer({config_.recipe, model_.graph, length_, files_, *data_, session_.pool,
                          *session_.backend, *engine_, checkpoints, observer_},
                         state_);
  const std::vector<Epoch> history = trainer.run().history;
  engine_.reset();
  const Compute compute{config_.device, config_.precision, config_.threads};
  finish_run_report(report_of(history),
                    {files_.best(), data_->dataset(), trainer.best_outcomes(), compute},
                    session_.pool, observer_);
  return history;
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

void Run::start(data::Dataset dataset, const train::Stopwatch& clock) {
  const train::Recipe& recipe = config_.recipe;
  const bool given_split = dataset.count(data::Split::validation) > 0 && config_.split_file.empty();
  std::optional<model::Model> loaded;
  const model::Model* source =
      recipe.from ? &loaded.emplace(model::load_model(files_.source())) : nullptr;
  model::Network network =
      train::build_network(recipe, static_cast<int>(dataset.classes.size()), source);
  std::optional<train::Transfer> transfer;
  if (source != nullptr) {
    config_.new_layers = transfer.emplace(*source, network.graph, dataset.classes).new_layers();
    if (recipe.init == "auto") transfer->start_new_layers_as_identity(network.graph);
    observer_.notice(transfer->account(*recipe.from));
  }
  const data::View view = train::view_for(recipe, network);
  read_data(std::move(dataset), view);
  if (source != nullptr && has_seen_validation(*source, *recipe.from, files_, data_->dataset())) {
    observer_.warning(warnings_.emplace_back(
        "The --from model was trained on the validation images, so their scores flatter this run; "
        "give --split that run's split.csv."));
  }

  model_ = {std::move(network.graph), data_->dataset().classes,
            train::preprocessing_for(recipe, view, data_->statistics(), source)};
  tie_to_split(model_, files_.split(), !given_split);
  plan_network();
  const model::ValueSource weights = transfer ? transfer->values(fresh_values()) : fresh_values();
  if (recipe.time && !recipe.steps) fit_to_time(weights, clock);
  config_.recipe.epochs = length_.epochs;
  engine_->load_weights(weights);
}

model::ValueSource Run::fresh_values() const {
  const auto seed = static_cast<uint64_t>(config_.recipe.seed);
  return [this, seed, drawn = model::initial_values(model_.graph, seed, session_.pool)](int index) {
    const model::Parameter& parameter = model_.graph.parameters[index];
    if (parameter.start.kind != model::Distribution::Kind::whitening) return drawn(index);
    const data::Size input = view_of(model_).input;
    const int64_t images = divide_up(whitened_pixels, input.pixels());
    return model::Values::own(data::whitening_filters(
        data_->plain_batches({.seed = seed}, images), input, model_.preprocessing.normalisation,
        static_cast<int>(parameter.dimensions[2]), static_cast<int>(parameter.dimensions[0])));
  };
}

void Run::fit_to_time(const model::ValueSource& weights, const train::Stopwatch& clock) {
  train::Recipe& recipe = config_.recipe;
  const double budget = train::parse_duration(*recipe.time).value();
  engine_->load_weights(weights);
  const train::Pace pace = train::measure_pace(*engine_, *data_, state_.batch_size, budget, [&] {
    if (!observer_.stop_requested()) return;
    throw Stopped("Stopped before the first step; resume with: " + files_.resume_command());
  });
  const int64_t steps =
      train::steps_within(budget - clock.seconds(), pace, length_, data_->validation_images());
  if (steps < 1) {
    observer_.warning(fmt::format("No step fits in {}, so the run takes one; give a longer --time.",
                                  *recipe.time));
  }
  recipe.steps = std::clamp<int64_t>(steps, 1, std::max<int64_t>(length_.steps, 1));
  plan_network();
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
  train::restore(*engine_, saved, files_.last());
}

void Run::plan_network() {
  state_.batch_size =
      static_cast<int>(std::min<int64_t>(config_.recipe.batch.value(), data_->training_images()));
  plan::Options options = train::training_options(config_.recipe, state_.batch_size);
  options.micro_batch = config_.micro_batch;
  const model::Graph graph =
      train::learning_graph(model_.graph, config_.recipe, config_.new_layers);
  if (train::measures_statistics(graph) && std::min(options.batch, options.norm_group) == 1) {
    refuse(
        "The batch normalisation of {} cannot learn from one image at a time; give a --batch and "
        "norm_group of 2 or more, or a network without it.",
        graph.name);
  }
  length_ = train::length_of(config_.recipe, graph, data_->training_images(), state_.batch_size);
  engine_.emplace(*session_.backend, graph, model_.preprocessing.normalisation, options);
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
  std::string length = data::counted(length_.epochs, "epoch");
  if (recipe.steps) length += fmt::format(" ({})", data::counted(length_.steps, "step"));
  const std::string split = config_.micro_batch < state_.batch_size
                                ? fmt::format(" ({} at a time)", config_.micro_batch)
                                : "";
  observer_.notice(summary());
  observer_.notice(fmt::format("Recipe {}: {}, batch {}{}, rate {:.3g}{}; saving to {}.",
                               config_.recipe_name, length, state_.batch_size, split, recipe.lr,
                               recipe.flip.value() ? ", mirroring images" : "",
                               files_.folder.string()));
  if (recipe.from) observer_.notice(tuning_plan(recipe));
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

RunReport Run::report_of(const std::vector<Epoch>& history) const {
  return {.file = files_.report(),
          .title = files_.folder.filename().string(),
          .summary = summary(),
          .warnings = warnings_,
          .history = history,
          .epochs = length_.epochs,
          .best_epoch = train::best_epoch(history, config_.recipe.rebalance),
          .settings = to_toml(config_)};
}

void Run::publish(const train::State& state) const {
  write_file(files_.metrics(), train::metrics_csv(state.history));
  write_run_report(report_of(state.history));
}

}  // namespace rectifier::api
