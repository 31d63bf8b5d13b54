#include "train/budget.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "train/clock.h"

namespace rectifier::train {
namespace {

constexpr double trial_share = 0.02;
constexpr double longest_trial = 10;
/// For checkpoints and the report.
constexpr double reserved_share = 0.05;

/// The mean time of `work` on an epoch's first batches. The first of all only warms up.
double seconds_each(const data::TrainingData& data, const cluster::Ranks& ranks, data::Epoch epoch,
                    double trial, FunctionRef<void(std::span<const Sample>)> work,
                    FunctionRef<void()> wait) {
  Stopwatch watch;
  int64_t done = -1;
  for (;; ++epoch.number) {
    data::Loader loader = data.training_batches(epoch);
    for (int64_t left = data.training_images() / epoch.batch_size; left > 0; --left) {
      work(loader.next()->samples);
      const bool over = ++done > 0 && ranks.any(watch.seconds() >= trial) != 0;
      if (done == 0 || over) wait();
      if (over) return watch.seconds() / static_cast<double>(done);
      if (done == 0) watch.restart();
    }
  }
}

}  // namespace

Pace measure_pace(plan::Engine& engine, const data::TrainingData& data, const cluster::Ranks& ranks,
                  const data::Epoch& epoch, double budget, FunctionRef<void()> between_steps) {
  const double trial = std::min(trial_share * budget, longest_trial);
  const int batch = epoch.batch_size;
  std::vector<float> probabilities(batch * data.dataset().classes.size());
  const auto train = [&](std::span<const Sample> samples) {
    engine.train(samples, 0, 0);
    between_steps();
  };
  const auto predict = [&](std::span<const Sample> samples) {
    engine.predict(samples, probabilities);
    between_steps();
  };
  const auto wait = [&] { engine.training_totals(); };
  return {seconds_each(data, ranks, epoch, trial, train, wait),
          seconds_each(data, ranks, epoch, trial / 8, predict, wait) / batch};
}

int64_t steps_within(double seconds, const Pace& pace, const Length& length,
                     int64_t validation_images) {
  const double validation = pace.prediction * static_cast<double>(validation_images);
  const double fitting = pace.prediction * static_cast<double>(length.fitted_images);
  const double left =
      seconds * (1 - reserved_share) - (length.fitted_images > 0 ? fitting + validation : 0);
  if (left <= 0) return 0;
  const auto steps = static_cast<double>(length.epoch_steps);
  const double epoch = steps * pace.step + validation;
  const double whole_epochs = std::floor(left / epoch);
  const double more = std::max(left - whole_epochs * epoch - validation, 0.0) / pace.step;
  return static_cast<int64_t>(std::min<double>(whole_epochs * steps + more, max_steps));
}

}  // namespace rectifier::train
