#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "train/history.h"

namespace rectifier::train {

namespace {

// More images than this improve a fitted classifier less than the steps that follow do.
constexpr int64_t most_fitted_images = 5000;
constexpr int64_t most_fitted_of_class = 20;
constexpr int64_t most_features = int64_t{1} << 28;

}  // namespace

bool measures_statistics(const model::Graph& graph) {
  return std::ranges::any_of(graph.parameters, [](const model::Parameter& parameter) {
    return parameter.role == model::Role::statistics && parameter.rate_factor > 0;
  });
}

int64_t Length::steps_in(int64_t finished_epochs) const {
  return std::clamp<int64_t>((finished_epochs - (fitted_images > 0 ? 1 : 0)) * epoch_steps, 0,
                             steps);
}

Length length_of(const Recipe& recipe, const model::Graph& graph, int64_t images, int batch) {
  Length length;
  const int fitting = recipe.fit_classifier.value_or(false) ? 1 : 0;
  if (fitting > 0) {
    length.fitted_images =
        std::min({images, std::max(most_fitted_images, most_fitted_of_class * graph.classes()),
                  divide_up(most_features, graph.features())});
  }
  // The statistics of a few left-over images would spoil the running ones.
  length.epoch_steps = (images + (measures_statistics(graph) ? batch / 2 : batch - 1)) / batch;
  length.steps = std::min(recipe.steps.value_or(max_steps),
                          (recipe.epochs.value() - fitting) * length.epoch_steps);
  length.epochs = fitting + static_cast<int>(divide_up(length.steps, length.epoch_steps));
  return length;
}

int plateau_drops(const Recipe& recipe, std::span<const Epoch> history) {
  if (recipe.schedule != Schedule::plateau) return 0;
  double lowest = std::numeric_limits<double>::infinity();
  int stalled = 0;
  int drops = 0;
  for (const Epoch& epoch : history) {
    const double error = watched_error(epoch, recipe.rebalance);
    stalled = error < lowest ? 0 : stalled + 1;
    lowest = std::min(lowest, error);
    if (stalled == recipe.plateau_patience) {
      stalled = 0;
      ++drops;
    }
  }
  return std::min(drops, recipe.plateau_drops);
}

double learning_rate(const Recipe& recipe, int64_t step, int64_t steps, int drops) {
  const auto step_at = [&](double share) {
    return std::llround(share * static_cast<double>(steps));
  };
  const int64_t warmup = step_at(recipe.warmup);
  if (step < warmup) return recipe.lr * static_cast<double>(step + 1) / static_cast<double>(warmup);

  const double done = static_cast<double>(step - warmup) / static_cast<double>(steps - warmup);
  switch (recipe.schedule) {
    case Schedule::cosine:
      return recipe.lr * (1 + std::cos(std::numbers::pi * done)) / 2;
    case Schedule::linear:
      return recipe.lr * (1 - done);
    case Schedule::plateau:
      return recipe.lr * std::pow(recipe.drop_factor, drops);
    case Schedule::steps: {
      const auto passed = [&](double share) { return step >= step_at(share); };
      return recipe.lr *
             std::pow(recipe.drop_factor, std::ranges::count_if(recipe.drop_at, passed));
    }
    case Schedule::constant:
      break;
  }
  return recipe.lr;
}

}  // namespace rectifier::train
