#include "api/experiment_trial.h"

#include <algorithm>

#include "api/layer_info.h"
#include "base/error.h"
#include "rectifier/evaluate.h"
#include "rectifier/train.h"
#include "reproduce/theory.h"
#include "train/run_folder.h"
#include "train/trainer.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;
using reproduce::Outcome;

/// Passes on a job's progress and warnings under the trial's name, and none of its chatter.
class TrialObserver : public Observer {
 public:
  TrialObserver(const Trial& trial, Observer& outer, std::optional<double> most_epochs = {})
      : trial_(trial), outer_(outer), most_epochs_(most_epochs) {}

  void warning(const std::string& message) override {
    outer_.warning(trial_.task + ": " + message);
  }
  void progress(const Progress& progress) override {
    Progress named = progress;
    if (progress.task == "Training") named.task = trial_.task;
    outer_.progress(named);
  }
  void epoch_ended(const Epoch& epoch, int epochs) override {
    if (!trial_.experiment.stop_at_target || epoch.number == epochs) return;
    // An epoch's error stands for its middle.
    const bool beaten = most_epochs_ && epoch.number - 0.5 >= *most_epochs_;
    over_ = beaten || epoch.train_top1_error <= trial_.experiment.target_error;
  }
  bool stop_requested() override { return over_ || outer_.stop_requested(); }

  /// The stop was this observer's own.
  bool over() const { return over_; }

 private:
  const Trial& trial_;
  Observer& outer_;
  std::optional<double> most_epochs_;
  bool over_ = false;
};

std::vector<Epoch> train_or_resume(const Trial& trial, const Outcome& outcome,
                                   TrialObserver& observer) {
  const train::RunFiles files{trial.run};
  const reproduce::Variant& variant = trial.variant;
  const TrainOptions options{.data = trial.data.path.value(),
                             .out = trial.run,
                             .recipe = variant.base.empty() ? "default" : variant.base,
                             .lr = outcome.lr,
                             .seed = outcome.seed,
                             .settings = settings_of(variant, trial.run.parent_path()),
                             .compute = trial.compute};
  try {
    if (!fs::exists(files.config())) return train_model(options, observer).epochs;
    return resume_training({trial.run, options.data, trial.compute}, observer).epochs;
  } catch (const Stopped&) {
    if (!observer.over()) throw;
  }
  return train::state_from(model::load_model(files.last()).extra, files.last().string()).history;
}

void add_history(Outcome& outcome, const std::vector<Epoch>& history) {
  std::vector<double> speeds;
  for (const Epoch& epoch : history) {
    outcome.train_error.push_back(epoch.train_top1_error);
    outcome.train_loss.push_back(epoch.train_loss);
    if (epoch.validation) outcome.validation_error.push_back(epoch.validation->top1_error);
    if (epoch.images_per_second > 0) speeds.push_back(epoch.images_per_second);
  }
  std::ranges::sort(speeds);
  if (!speeds.empty()) outcome.images_per_second = speeds[speeds.size() / 2];
}

}  // namespace

void train_trial(const Trial& trial, Outcome& outcome, std::optional<double> most_steps,
                 Observer& observer) {
  const Setup& setup = trial.setup;
  const auto steps = static_cast<double>(setup.epoch_steps);
  TrialObserver inner(trial, observer,
                      most_steps ? std::optional(*most_steps / steps) : std::nullopt);
  outcome.epoch_steps = setup.epoch_steps;
  outcome.chance_error = trial.data.chance_error;
  std::vector<Epoch> history;
  try {
    history = train_or_resume(trial, outcome, inner);
  } catch (const train::Diverged&) {
    outcome.diverged = true;
    return;
  }
  add_history(outcome, history);
  for (const LayerInfo& layer : layer_infos(model::load_model(train::RunFiles{trial.run}.last()))) {
    if (layer.slopes) outcome.slopes.push_back({layer.name, layer.slopes->mean});
  }
  const std::optional<Scores>& scores = history.back().validation;
  if (!scores || trial.experiment.stop_at_target) return;
  outcome.top1_error = scores->top1_error;
  outcome.top5_error = scores->top5_error;
  if (setup.protocol.views != "center" || !setup.protocol.scales.empty()) {
    test_trial(trial, outcome, {trial.run}, observer);
  }
}

void test_trial(const Trial& trial, Outcome& outcome, const std::vector<fs::path>& runs,
                Observer& observer) {
  EvaluateOptions options{.model = train::RunFiles{runs.front()}.last(),
                          .data = trial.data.path.value(),
                          .compute = trial.compute,
                          .protocol = trial.setup.protocol};
  for (const fs::path& run : std::span(runs).subspan(1)) {
    options.protocol.with.push_back(train::RunFiles{run}.last());
  }
  TrialObserver inner(trial, observer);
  const Scores scores = evaluate_model(options, inner).scores;
  outcome.top1_error = scores.top1_error;
  outcome.top5_error = scores.top5_error;
}

void signal_trial(const Trial& trial, Outcome& outcome, Observer& observer) {
  const train::Recipe& recipe = trial.setup.recipe;
  const reproduce::Variant& variant = trial.variant;
  const fs::path folder = trial.run.parent_path();
  settings_of(variant, folder);
  InspectOptions options{
      .network = variant.network.empty() ? *recipe.model : network_file(variant, folder).string(),
      .changes = {recipe.size, recipe.width, recipe.activation, recipe.init},
      .compute = trial.compute,
      .signal = true,
      .data = trial.data.path,
      .seed = outcome.seed};
  // Signals that fade by twenty powers of ten are what it is here to see.
  options.compute.precision = options.compute.precision.value_or("fp32");
  TrialObserver inner(trial, observer);
  outcome.variances = reproduce::beside_theory(trial.setup.graph, inspect(options, inner).layers);
}

}  // namespace rectifier::api
