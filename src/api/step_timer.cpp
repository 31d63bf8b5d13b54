#include "api/step_timer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/job.h"
#include "api/session.h"
#include "model/initialisation.h"
#include "train/clock.h"
#include "train/settle.h"

namespace rectifier::api {
namespace {

constexpr float rate = 1e-6F;  // no network diverges at it
constexpr int most_images = 128;
constexpr double most_steps = 40;
constexpr int rounds = 7;
constexpr double turn_seconds = 0.02;
constexpr double round_seconds = 1.5;
constexpr size_t least_turns = 3;
constexpr size_t most_turns = 21;

}  // namespace

StepTimer::StepTimer(const train::Recipe& recipe, const model::Graph& graph, int batch,
                     const Compute& compute, ThreadPool& pool, Observer& observer)
    : observer_(observer),
      backend_(open_backend(compute, pool, observer)),
      noise_(graph, std::min(batch, most_images), 0),
      engine_(*backend_, graph, noise_.standardisation(), train::training_options(recipe, batch)) {
  for (int i = 0; i < batch; ++i) {
    samples_.push_back(noise_.samples()[i % most_images]);
    samples_.back().key = i % most_images;
  }
  backend_->expect_images(std::ssize(noise_.samples()),
                          noise_.size() * graph.input_shape().elements());
  engine_.load_weights(model::initial_values(graph, 0, pool));
  latest_ = time(1);
  // A GPU spends its first steps on recording its work.
  if (!backend_->shares_host_memory()) latest_ = std::min({time(1), time(1), time(1)});
}

double StepTimer::seconds_each(double span) {
  const auto steps = static_cast<int>(std::clamp(std::round(span / latest_), 1.0, most_steps));
  latest_ = time(steps) / steps;
  return latest_;
}

double StepTimer::time(int steps) {
  stop_if_requested(observer_);
  const train::Stopwatch watch;
  for (int i = 0; i < steps; ++i) engine_.train(samples_, rate, steps_++);
  backend_->synchronize();
  return watch.seconds();
}

std::vector<double> time_ratios(StepTimer& first, StepTimer& second) {
  std::vector<double> medians;
  for (int round = 0; round < rounds; ++round) {
    const train::Stopwatch watch;
    std::vector<double> ratios;
    while (ratios.size() < least_turns ||
           (ratios.size() < most_turns && watch.seconds() < round_seconds)) {
      const double seconds = first.seconds_each(turn_seconds);
      ratios.push_back(seconds / second.seconds_each(turn_seconds));
    }
    std::ranges::sort(ratios);
    medians.push_back(std::midpoint(ratios[(ratios.size() - 1) / 2], ratios[ratios.size() / 2]));
  }
  return medians;
}

double seconds_to_compare(double both_steps) {
  return rounds * std::max(round_seconds, least_turns * both_steps);
}

}  // namespace rectifier::api
