#include "api/run.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "api/job.h"
#include "api/networks.h"
#include "api/ranks.h"
#include "api/splits.h"
#include "base/error.h"
#include "base/files.h"
#include "data/file_names.h"
#include "data/split_file.h"
#include "data/whitening.h"
#include "model/initialisation.h"
#include "plan/placement.h"
#include "train/budget.h"
#include "train/duration.h"
#include "train/history.h"
#include "train/settle.h"
#include "train/tensorboard.h"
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

/// Ranks past those that the run had take the last one's.
std::string own_tuning(std::string_view tunings, int rank) {
  std::string own;
  for (const auto tuning :
       tunings | std::views::split(train::State::between_ranks) | std::views::take(rank + 1)) {
    own.assign(tuning.begin(), tuning.end());
  }
  return own;
}

}  // namespace

Run::Run(train::RunFiles files, train::Config config, data::Dataset dataset, Start from,
         Session& session, Observer& observer, const train::Stopwatch& clock)
    : files_(std::move(files)), config_(std::move(config)), session_(session), observer_(observer) {
  if (from.checkpoint) {
    go_on(std::move(dataset), *from.checkpoint);
  } else {
    start(std::move(dataset), std::move(from.source), clock);
  }
  announce();
  if (!session_.ranks.first()) return;
  write_file(files_.config(), to_toml(config_));
  // A kill may have come between the checkpoint and what is made from it.
  if (from.checkpoint) publish(state_);
}

std::vector<Epoch> Run::train() {
  train::Checkpoints checkpoints(files_, config_.recipe, model_, *engine_,
                                 [this](const train::State& state) { publish(state); });
  train::Trainer trainer(
      {config_.recipe, model_.graph, length_, files_, *data_, session_.pool, *session_.backend,
       *engine_, checkpoints, observer_, session_.ranks, config_.in_lanes},
      state_);
  const std::vector<Epoch> history = trainer.run().history;
  engine_.reset();
  if (!session_.ranks.first()) return history;
  const Compute compute{config_.device, config_.precision, config_.threads};
  finish_run_report(report_of(history),
                    {files_.best(), data_->dataset(), trainer.best_outcomes(), compute},
                    session_.pool, observer_);
  return history;
}

void Run::read_data(data::Dataset dataset, const data::View& view, const model::Graph& graph) {
  const cluster::Ranks& ranks = session_.ranks;
  data::TrainingOptions options = train::data_options(config_.recipe, view);
  options.strict = config_.strict;
  options.ranks = &ranks;
  if (ranks.count() > 1 && config_.in_lanes && !config_.recipe.rebalance) {
    const auto batch = static_cast<int>(config_.recipe.batch.value());
    const model::Graph learner = learning(graph);
    options.share = {
        batch, plan::part_of(learner, options_for(learner, batch), ranks.index(), ranks.count())
                   .read_slots()};
    // The first rank has every slot of a batch that is too small to share.
    if (ranks.any(options.share.everything()) != 0) options.share = {};
  }
  options.split.resuming = ranks.any(ranks.first() && std::filesystem::exists(files_.split())) != 0;
  options.split.file = options.split.resuming ? files_.split() : config_.split_file;
  try {
    const auto progress = [&, show = reading_progress(observer_)](int64_t done, int64_t total) {
      ranks.check();
      show(done, total);
    };
    data_.emplace(std::move(dataset), options, session_.pool, progress);
  } catch (const Stopped&) {
    throw Stopped("Stopped while reading the images; resume with: " + files_.resume_command());
  }
  if (!options.split.resuming && ranks.first()) data_->save_split(files_.split());
}

void Run::start(data::Dataset dataset, std::optional<model::Model> loaded,
                const train::Stopwatch& clock) {
  const train::Recipe& recipe = config_.recipe;
  const bool given_split = dataset.count(data::Split::validation) > 0 && config_.split_file.empty();
  const bool first = session_.ranks.first();
  if (recipe.from && !loaded) loaded = model::load_model(files_.source());
  const model::Model* source = loaded ? &*loaded : nullptr;
  model::Network network =
      train::build_network(recipe, static_cast<int>(dataset.classes.size()), source);
  require_same_network(network.graph, session_.ranks);
  std::optional<train::Transfer> transfer;
  if (source != nullptr) {
    config_.new_layers = transfer.emplace(*source, network.graph, dataset.classes).new_layers();
    if (recipe.init == "auto") transfer->start_new_layers_as_identity(network.graph);
    observer_.notice(transfer->account(*recipe.from));
  }
  const data::View view = train::view_for(recipe, network);
  read_data(std::move(dataset), view, network.graph);
  if (first && source != nullptr &&
      has_seen_validation(*source, *recipe.from, files_, data_->dataset())) {
    observer_.warning(warnings_.emplace_back(
        "The --from model was trained on the validation images, so their scores flatter this run; "
        "give --split that run's split.csv."));
  }

  model_ = {std::move(network.graph), data_->dataset().classes,
            train::preprocessing_for(recipe, view, data_->statistics(), source)};
  if (first) tie_to_split(model_, files_.split(), !given_split);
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
  const data::Epoch epoch{.batch_size = state_.batch_size,
                          .share = {state_.batch_size, engine_->read_slots()}};
  const train::Pace pace =
      train::measure_pace(*engine_, *data_, session_.ranks, epoch, budget, [&] {
        if (!observer_.stop_requested()) return;
        throw Stopped("Stopped before the first step; resume with: " + files_.resume_command());
      });
  const int64_t steps = session_.ranks
                            .each(train::steps_within(budget - clock.seconds(), pace, length_,
                                                      data_->validation_images()))
                            .front();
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
  read_data(std::move(dataset), view_of(saved), saved.graph);
  model_ = {saved.graph, saved.classes, saved.preprocessing};
  tie_to_split(model_, files_.split(), false);
  state_ = checkpoint.state;
  if (state_.hardware == session_.backend->description()) {
    session_.backend->restore_tuning(own_tuning(state_.tuning, session_.ranks.index()));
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

model::Graph Run::learning(const model::Graph& graph) const {
  return train::learning_graph(graph, config_.recipe, config_.new_layers);
}

/// The first call settles the scheme.
plan::Options Run::options_for(const model::Graph& learning, int batch) {
  plan::Options options =
      spread(train::training_options(config_.recipe, batch), learning, session_, config_.parallel);
  options.micro_batch = config_.micro_batch;
  config_.parallel = scheme_name(options);
  return options;
}

void Run::plan_network() {
  state_.batch_size =
      static_cast<int>(std::min<int64_t>(config_.recipe.batch.value(), data_->training_images()));
  const model::Graph graph = learning(model_.graph);
  options_ = options_for(graph, state_.batch_size);
  if (train::measures_statistics(graph) && std::min(options_.batch, options_.norm_group) == 1) {
    refuse(
        "The batch normalisation of {} cannot learn from one image at a time; give a --batch and "
        "norm_group of 2 or more, or a network without it.",
        graph.name);
  }
  length_ = train::length_of(config_.recipe, graph, data_->training_images(), state_.batch_size);
  engine_.emplace(*session_.backend, graph, model_.preprocessing.normalisation, options_);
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
  const std::string split = config_.micro_batch < engine_->own_slots().size()
                                ? fmt::format(" ({} at a time)", config_.micro_batch)
                                : "";
  observer_.notice(summary());
  observer_.notice(fmt::format("Recipe {}: {}, batch {}{}, rate {:.3g}{}; saving to {}.",
                               config_.recipe_name, length, state_.batch_size, split, recipe.lr,
                               recipe.flip.value() ? ", mirroring images" : "",
                               files_.folder.string()));
  if (recipe.from) observer_.notice(tuning_plan(recipe));
  if (options_.ranks != nullptr) announce_ranks();
}

void Run::announce_ranks() {
  const int64_t bytes =
      plan::bytes_per_step(learning(model_.graph), options_, config_.ranks,
                           static_cast<int>(size_of(session_.backend->activation_type())));
  observer_.notice(fmt::format(
      "Training on {} with --parallel {}, which moves about {:.1f} MB a step.",
      data::counted(config_.ranks, "rank"), config_.parallel, static_cast<double>(bytes) / 1e6));
  if (options_.norm_group == config_.recipe.norm_group) return;
  observer_.notice(fmt::format(
      "So that the ranks can share the batch, batch normalisation takes {} images at a time, not "
      "{}.",
      options_.norm_group, std::min<int64_t>(config_.recipe.norm_group, state_.batch_size)));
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
  train::update_tensorboard(files_.folder, state.history);
  write_run_report(report_of(state.history));
}

}  // namespace rectifier::api
