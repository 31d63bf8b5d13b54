#include "train/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "data/file_names.h"
#include "evaluate/pass.h"
#include "evaluate/scores.h"
#include "train/history.h"
#include "train/regression.h"

namespace rectifier::train {
namespace {

// Each call of Engine::predict waits for the device, so it is given many images.
constexpr int least_validation_batch = 256;
// A loss counts as stuck if it is still this close to guessing's after so many epochs or steps.
constexpr double stuck_share = 0.98;
constexpr int stuck_epochs = 5;
constexpr int64_t stuck_steps = 5000;
// A deep network may need hundreds of steps to leave that loss, however short its epochs are.
constexpr int64_t slow_start_steps = 1000;

/// The loss of a network that knows only how common each class is: ln(classes) if they are even.
double guessing_loss(const data::TrainingData& data, const Recipe& recipe) {
  const std::vector<data::ClassCount>& counts = data.findings().counts;
  if (recipe.rebalance) return std::log(counts.size());
  double entropy = 0;
  for (const data::ClassCount& count : counts) {
    const double share =
        std::lerp(static_cast<double>(count.train) / static_cast<double>(data.training_images()),
                  1 / static_cast<double>(counts.size()), recipe.label_smoothing);
    if (share > 0) entropy -= share * std::log(share);
  }
  return entropy;
}

/// Gives the engine a new last layer, and keeps the others.
void replace_classifier(plan::Engine& engine, const model::Graph& graph,
                        const FittedClassifier& classifier) {
  const std::vector<int>& replaced = graph.nodes.back().parameters;
  engine.load_weights([&](int index) {
    if (index == replaced.front()) return model::Values::own(classifier.weights);
    if (index == replaced.back()) return model::Values::own(classifier.bias);
    const model::Values values = engine.weights(index);
    return model::Values::own({values.numbers.begin(), values.numbers.end()});
  });
}

}  // namespace

Trainer::Trainer(const Parts& parts, State state)
    : parts_(parts),
      state_(std::move(state)),
      drops_(plateau_drops(parts.recipe, state_.history)) {}

State Trainer::run() {
  try {
    while (!state_.finished) {
      if (state_.history.empty() && parts_.length.fitted_images > 0) {
        fit_epoch();
      } else {
        train_epoch();
      }
      end_epoch();
    }
  } catch (const NotFinite& tensor) {
    give_up(tensor.what(), steps_done());
  }
  return state_;
}

void Trainer::fit_epoch() {
  const Stopwatch watch;
  const auto heed_stop = [&] {
    if (parts_.observer.stop_requested()) stop();
  };
  const int64_t images = parts_.length.fitted_images;
  LabelledFeatures features{parts_.graph.features(), parts_.graph.classes()};
  features.rows.resize(images * features.width);
  std::vector<float> probabilities;
  data::Loader loader = parts_.data.plain_batches(epoch_under_way(), images);
  while (const data::Batch* batch = loader.next()) {
    const size_t count = batch->samples.size();
    probabilities.resize(count * features.classes);
    parts_.engine.predict(
        batch->samples, probabilities,
        std::span(features.rows)
            .subspan(features.labels.size() * features.width, count * features.width));
    for (const Sample& sample : batch->samples) features.labels.push_back(sample.label);
    heed_stop();
    const int64_t done = std::ssize(features.labels);
    if (done == images || ticker_.due()) {
      parts_.observer.progress({"Fitting the last layer", done, images});
    }
  }
  const FittedClassifier classifier = fit_classifier(std::move(features), parts_.pool, [&] {
    if (ticker_.due()) heed_stop();
  });
  if (classifier.totals.first_bad_step > 0) {
    refuse("The loaded weights give NaN or infinity for these images; start --from another model.");
  }
  replace_classifier(parts_.engine, parts_.graph, classifier);
  state_.totals = classifier.totals;
  state_.seconds = watch.seconds();
}

void Trainer::train_epoch() {
  Stopwatch watch;
  // Brings the state up to the last step, which waits for the device.
  const auto catch_up = [&] {
    read_totals();
    state_.seconds += watch.seconds();
    watch.restart();
  };
  parts_.engine.set_training_totals(state_.totals);
  const int64_t finished = std::ssize(state_.history);
  const int64_t steps = parts_.length.steps_in(finished + 1) - parts_.length.steps_in(finished);
  data::Loader loader = parts_.data.training_batches(epoch_under_way());
  while (state_.batches < steps) {
    const Stopwatch waiting;
    const std::vector<Sample>& samples = loader.next()->samples;
    state_.waiting_seconds += waiting.seconds();

    // An image of a short last batch counts no more than any other.
    const double fullness = static_cast<double>(samples.size()) / state_.batch_size;
    parts_.engine.train(samples, static_cast<float>(rate(steps_done()) * fullness), steps_done());
    ++state_.batches;

    const bool stopping = parts_.observer.stop_requested();
    const bool saving = parts_.checkpoints.overdue() && state_.batches < steps;
    if (!stopping && !saving && !ticker_.due()) continue;
    catch_up();
    if (stopping) stop();
    if (saving) {
      save();
      watch.restart();
    }
    show_progress();
  }
  catch_up();
}

std::optional<Scores> Trainer::validate(std::vector<evaluate::ImageOutcome>& outcomes) {
  if (parts_.data.validation_images() == 0) return {};
  const auto classes = static_cast<int>(parts_.data.dataset().classes.size());
  evaluate::Scorer scorer(classes);
  const auto add = [&](const evaluate::Outcome& outcome) {
    scorer.add(outcome.batch.samples, outcome.probabilities, outcome.totals);
    for (size_t i = 0; i < outcome.batch.items.size(); ++i) {
      outcomes.push_back(evaluate::outcome_of(outcome.batch.items[i],
                                              outcome.batch.samples[i].label,
                                              outcome.probabilities.subspan(i * classes, classes)));
    }
    return !parts_.observer.stop_requested();
  };
  const int batch = std::max(state_.batch_size, least_validation_batch);
  if (!evaluate::run_pass(parts_.engine, classes, parts_.data.validation_batches(batch), add)) {
    stop();
  }
  const Scores scores = scorer.scores();
  if (!std::isfinite(scores.loss)) give_up("the validation loss", steps_done());
  return scores;
}

void Trainer::end_epoch() {
  const Stopwatch validating;
  std::vector<evaluate::ImageOutcome> outcomes;
  const std::optional<Scores> validation = validate(outcomes);
  const Epoch epoch{.number = static_cast<int>(state_.history.size()) + 1,
                    .lr = steps_done() > 0 ? rate(steps_done() - 1) : 0,
                    .train_loss = state_.totals.loss / state_.totals.images,
                    .train_top1_error = state_.totals.top1_errors / state_.totals.images,
                    .validation = validation,
                    .images_per_second = state_.totals.images / state_.seconds,
                    .data_wait = state_.waiting_seconds / state_.seconds,
                    .seconds = state_.seconds + validating.seconds()};
  state_.history.push_back(epoch);
  state_ = {.history = std::move(state_.history), .batch_size = state_.batch_size};
  const int epochs = parts_.length.epochs;
  state_.finished = epoch.number >= epochs || stops_early();

  if (state_.finished) show_progress();
  parts_.observer.epoch_ended(epoch, epochs);
  if (state_.finished && epoch.number < epochs) {
    parts_.observer.notice(fmt::format("Stopping early, after {} without a better model.",
                                       data::counted(parts_.recipe.early_stop, "epoch")));
  }
  if (state_.finished || (epoch.number >= stuck_epochs && steps_done() >= slow_start_steps)) {
    // The training loss is a mean over the epoch, so it lags behind a network that has just begun.
    warn_if_stuck(validation ? std::min(epoch.train_loss, validation->loss) : epoch.train_loss);
  }

  const int drops = plateau_drops(parts_.recipe, state_.history);
  if (std::exchange(drops_, drops) != drops && !state_.finished) {
    parts_.observer.notice(
        fmt::format("The error has stalled, so the rate drops to {:.3g}.", rate(steps_done())));
  }

  Checkpoints& checkpoints = parts_.checkpoints;
  if (best_epoch(state_.history, parts_.recipe.rebalance) == epoch.number) {
    checkpoints.mark_best(epoch.number);
    best_outcomes_ = std::move(outcomes);
  }
  if (state_.finished || checkpoints.affordable() || checkpoints.overdue()) {
    save();
  } else {
    checkpoints.hold_best();
  }
}

data::Epoch Trainer::epoch_under_way() const {
  return {.seed = static_cast<uint64_t>(parts_.recipe.seed),
          .number = static_cast<int>(state_.history.size()),
          .batch_size = state_.batch_size,
          .first_batch = state_.batches,
          .balanced = parts_.recipe.rebalance};
}

bool Trainer::stops_early() const {
  const Recipe& recipe = parts_.recipe;
  return recipe.early_stop > 0 &&
         std::ssize(state_.history) - best_epoch(state_.history, recipe.rebalance) >=
             recipe.early_stop;
}

double Trainer::rate(int64_t step) const {
  return learning_rate(parts_.recipe, step, parts_.length.steps, drops_);
}

int64_t Trainer::steps_done() const {
  return parts_.length.steps_in(std::ssize(state_.history)) + state_.batches;
}

void Trainer::read_totals() {
  state_.totals = parts_.engine.training_totals();
  const auto bad_step = static_cast<int64_t>(state_.totals.first_bad_step);
  if (bad_step > 0) give_up("the loss", bad_step);
  if (state_.batches >= stuck_steps) warn_if_stuck(state_.totals.loss / state_.totals.images);
}

void Trainer::show_progress() {
  const Length& length = parts_.length;
  const int64_t total = length.steps * state_.batch_size;
  Progress progress{"Training", state_.finished ? total : steps_done() * state_.batch_size, total};
  if (state_.totals.images > 0) {
    progress.detail = fmt::format("epoch {}/{}, loss {:.3f}", state_.history.size() + 1,
                                  length.epochs, state_.totals.loss / state_.totals.images);
  }
  parts_.observer.progress(progress);
}

void Trainer::warn_if_stuck(double loss) {
  const double guessing = guessing_loss(parts_.data, parts_.recipe);
  if (warned_ || loss < stuck_share * guessing) return;
  warned_ = true;
  parts_.observer.warning(fmt::format(
      "The network is not learning: after {} its loss is stuck at {:.3f}, and guessing gives "
      "{:.3f}; check the labels, or try more epochs, another --lr or --init he.",
      data::counted(steps_done(), "step"), loss, guessing));
}

void Trainer::save() {
  state_.hardware = parts_.backend.description();
  state_.tuning = parts_.backend.tuning();
  parts_.checkpoints.save(state_);
}

void Trainer::stop() {
  save();
  throw Stopped(fmt::format("Stopped and saved in epoch {} of {}; resume with: {}",
                            state_.history.size() + 1, parts_.length.epochs,
                            parts_.files.resume_command()));
}

void Trainer::give_up(const std::string& what, int64_t step) {
  parts_.checkpoints.rescue_best();
  const std::string kept =
      std::filesystem::exists(parts_.files.last())
          ? fmt::format(" (the last good checkpoint is {})", parts_.files.last().string())
          : "";
  fail(
      "Training diverged: {} is NaN or infinite at step {}, in epoch {}{}; start again with a "
      "lower rate, such as --lr {:.2g}.",
      what, step,
      divide_up(step, parts_.length.epoch_steps) + (parts_.length.fitted_images > 0 ? 1 : 0), kept,
      parts_.recipe.lr / 10);
}

}  // namespace rectifier::train
