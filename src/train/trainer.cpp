#include "train/trainer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "data/file_names.h"
#include "train/history.h"

namespace rectifier::train {
namespace {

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

/// What may fall due between steps, as bits that the ranks agree on.
enum Due : uint8_t { stopping = 1, saving = 2, showing = 4 };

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
    // The other ranks are waiting for this one's save.
    parts_.checkpoints.rescue_best();
    throw diverged(tensor.what(), steps_done());
  }
  return state_;
}

LabelledFeatures Trainer::gather_features() {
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
    if (parts_.ranks.any(parts_.observer.stop_requested()) != 0) stop();
    const int64_t done = std::ssize(features.labels);
    if (done == images || ticker_.due()) {
      parts_.observer.progress({"Fitting the last layer", done, images});
    }
  }
  // Each row is zero on all ranks but one.
  parts_.ranks.link().start_sum(features.rows.data(), features.rows.size());
  parts_.ranks.link().finish_sums();
  return features;
}

void Trainer::fit_epoch() {
  const Stopwatch watch;
  const cluster::Ranks& ranks = parts_.ranks;
  LabelledFeatures features = gather_features();
  FittedClassifier classifier;
  bool stopped = false;
  try {
    const auto heed_stop = [&] {
      ranks.check();
      if (ticker_.due() && parts_.observer.stop_requested()) throw Stopped("Stopped.");
    };
    if (ranks.first()) classifier = fit_classifier(std::move(features), parts_.pool, heed_stop);
  } catch (const Stopped&) {
    stopped = true;
  }
  if (ranks.any(stopped) != 0) stop();
  state_.totals = ranks.each(classifier.totals).front();
  if (state_.totals.first_bad_step > 0) {
    refuse("The loaded weights give NaN or infinity for these images; start --from another model.");
  }
  const std::vector<int>& last = parts_.graph.nodes.back().parameters;
  parts_.engine.replace(last.front(), model::Values::own(ranks.join<float>(classifier.weights)));
  parts_.engine.replace(last.back(), model::Values::own(ranks.join<float>(classifier.bias)));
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

    const bool overdue = parts_.ranks.first() && parts_.checkpoints.overdue();
    const unsigned due = parts_.ranks.any((parts_.observer.stop_requested() ? stopping : 0) |
                                          (overdue && state_.batches < steps ? saving : 0) |
                                          (parts_.ranks.first() && ticker_.due() ? showing : 0));
    if (due == 0) continue;
    catch_up();
    if ((due & stopping) != 0) stop();
    if ((due & saving) != 0) {
      save();
      watch.restart();
    }
    show_progress();
  }
  catch_up();
}

std::optional<Validation> Trainer::validation() {
  if (parts_.data.validation_images() == 0) return {};
  auto result = validate(parts_.engine, parts_.data, epoch_under_way().share, parts_.ranks,
                         [&] { return parts_.observer.stop_requested(); });
  if (!result) stop();
  if (!std::isfinite(result->scores.loss)) give_up("the validation loss", steps_done());
  return result;
}

void Trainer::end_epoch() {
  const Stopwatch validating;
  std::optional<Validation> validated = validation();
  const auto scores = validated ? std::optional(validated->scores) : std::nullopt;
  const Epoch epoch{.number = static_cast<int>(state_.history.size()) + 1,
                    .lr = steps_done() > 0 ? rate(steps_done() - 1) : 0,
                    .train_loss = state_.totals.loss / state_.totals.images,
                    .train_top1_error = state_.totals.top1_errors / state_.totals.images,
                    .validation = scores,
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
    warn_if_stuck(scores ? std::min(epoch.train_loss, scores->loss) : epoch.train_loss);
  }

  const int drops = plateau_drops(parts_.recipe, state_.history);
  if (std::exchange(drops_, drops) != drops && !state_.finished) {
    parts_.observer.notice(
        fmt::format("The error has stalled, so the rate drops to {:.3g}.", rate(steps_done())));
  }

  Checkpoints& checkpoints = parts_.checkpoints;
  if (best_epoch(state_.history, parts_.recipe.rebalance) == epoch.number) {
    checkpoints.mark_best(epoch.number);
    if (validated) best_outcomes_ = std::move(validated->outcomes);
  }
  const bool due = state_.finished || checkpoints.affordable() || checkpoints.overdue();
  if (parts_.ranks.any(parts_.ranks.first() && due) != 0) {
    save();
  } else {
    parts_.engine.on_first_rank([&] { checkpoints.hold_best(); });
  }
}

data::Epoch Trainer::epoch_under_way() const {
  return {.seed = static_cast<uint64_t>(parts_.recipe.seed),
          .number = static_cast<int>(state_.history.size()),
          .batch_size = state_.batch_size,
          .first_batch = state_.batches,
          .balanced = parts_.recipe.rebalance,
          .in_lanes = parts_.in_lanes,
          .share = {state_.batch_size, parts_.engine.read_slots()}};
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
  state_.tuning =
      fmt::to_string(fmt::join(parts_.ranks.gather(parts_.backend.tuning()), State::between_ranks));
  parts_.engine.on_first_rank([&] { parts_.checkpoints.save(state_); });
}

void Trainer::stop() {
  save();
  throw Stopped(fmt::format("Stopped and saved in epoch {} of {}; resume with: {}",
                            state_.history.size() + 1, parts_.length.epochs,
                            parts_.files.resume_command()));
}

void Trainer::give_up(const std::string& what, int64_t step) {
  parts_.checkpoints.rescue_best();
  parts_.ranks.barrier();
  throw diverged(what, step);
}

Diverged Trainer::diverged(const std::string& what, int64_t step) const {
  const std::string kept =
      std::filesystem::exists(parts_.files.last())
          ? fmt::format(" (the last good checkpoint is {})", parts_.files.last().string())
          : "";
  return Diverged(fmt::format(
      "Training diverged: {} is NaN or infinite at step {}, in epoch {}{}; start again with a "
      "lower rate, such as --lr {:.2g}.",
      what, step,
      divide_up(step, parts_.length.epoch_steps) + (parts_.length.fitted_images > 0 ? 1 : 0), kept,
      parts_.recipe.lr / 10));
}

}  // namespace rectifier::train
