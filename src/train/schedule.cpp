#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "train/history.h"

namespace rectifier::train {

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

  switch (recipe.schedule) {
    case Schedule::cosine: {
      const double done = static_cast<double>(step - warmup) / static_cast<double>(steps - warmup);
      return recipe.lr * (1 + std::cos(std::numbers::pi * done)) / 2;
    }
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
