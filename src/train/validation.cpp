#include "train/validation.h"

#include <algorithm>

#include "evaluate/pass.h"

namespace rectifier::train {
namespace {

// Each call of Engine::predict waits for the device, so it is given many images.
constexpr int least_batch = 256;

}  // namespace

std::optional<Validation> validate(plan::Engine& engine, const data::TrainingData& data,
                                   const data::Share& share, const cluster::Ranks& ranks,
                                   FunctionRef<bool()> should_stop) {
  const std::vector<std::string>& classes = data.dataset().classes;
  const data::Share scored{share.lanes, engine.own_slots()};
  std::vector<evaluate::ImageOutcome> own;
  evaluate::LogitSums own_sums;
  const auto add = [&](const evaluate::Outcome& outcome) {
    own_sums.add(outcome.totals);
    for (int64_t i = 0; i < std::ssize(outcome.batch.items); ++i) {
      if (!scored.has(i)) continue;
      own.push_back(
          evaluate::outcome_of(outcome.batch.items[i], outcome.batch.samples[i].label,
                               outcome.probabilities.subspan(i * classes.size(), classes.size())));
    }
    return ranks.any(should_stop()) == 0;
  };
  if (!evaluate::run_pass(engine, static_cast<int>(classes.size()),
                          data.validation_batches(round_up(least_batch, share.lanes), share),
                          add)) {
    return {};
  }

  Validation validation{.outcomes = ranks.join<evaluate::ImageOutcome>(own)};
  std::ranges::sort(validation.outcomes, {}, &evaluate::ImageOutcome::item);
  evaluate::LogitSums sums;
  for (const evaluate::LogitSums& more : ranks.each(own_sums)) {
    sums.loss += more.loss;
    sums.top5_errors += more.top5_errors;
  }
  validation.scores = evaluate::measure(validation.outcomes, classes, sums).scores;
  return validation;
}

}  // namespace rectifier::train
