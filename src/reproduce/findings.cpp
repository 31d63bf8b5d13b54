#include "reproduce/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "reproduce/measures.h"
#include "reproduce/statistics.h"

namespace rectifier::reproduce {
namespace {

using Form = Claim::Form;

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Readings {
  std::vector<double> values;
  bool at_least = false;
  int diverged = 0;

  Readings(const Findings& findings, size_t variant, const Measure& measure) {
    for (const Outcome& outcome : findings.variants[variant].by_seed) {
      diverged += outcome.diverged ? 1 : 0;
      const auto reading = measure.read(outcome, findings.experiment.target_error);
      if (outcome.diverged || !reading || !std::isfinite(reading->value)) continue;
      values.push_back(reading->value);
      at_least = at_least || reading->at_least;
    }
  }
};

std::vector<double> logarithms(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  return values;
}

Estimate exponential(Estimate estimate) {
  estimate.value = std::exp(estimate.value);
  if (auto& range = estimate.interval) range = {std::exp(range->low), std::exp(range->high)};
  return estimate;
}

Estimate estimate_of(const Claim& claim, const Readings& own, const Readings& other, bool paired) {
  const auto subtract = paired ? paired_difference : difference;
  Estimate estimate;
  if (claim.form == Form::alone) {
    estimate = mean_estimate(own.values);
  } else if (claim.form == Form::difference) {
    estimate = subtract(own.values, other.values);
  } else {
    estimate = subtract(logarithms(own.values), logarithms(other.values));
  }
  const bool at_most = claim.form != Form::alone && other.at_least;
  if (estimate.interval && own.at_least) estimate.interval->high = infinity;
  if (estimate.interval && at_most) estimate.interval->low = -infinity;
  return claim.form == Form::ratio ? exponential(estimate) : estimate;
}

std::string in_words(const Claim& claim, const Estimate& estimate) {
  const Measure& measure = measure_named(claim.measure);
  const bool points = measure.fraction && claim.form == Form::difference;
  const auto show = [&](double value) -> std::string {
    if (std::isinf(value)) return value > 0 ? "any more" : "any less";
    if (points) return fmt::format("{:+.2f}", 100 * value);
    if (claim.form != Form::ratio) return measure.show(value);
    return value < 10 ? fmt::format("{:.3f}", value) : Measure().show(value);
  };
  const char* unit = claim.form == Form::ratio ? " times" : points ? " points" : "";
  const auto& range = estimate.interval;
  return fmt::format("{}{} ({})", show(estimate.value), unit,
                     range ? show(range->low) + " to " + show(range->high) : "one seed");
}

const char* verdict_on(const Claim& claim, Interval range) {
  const double least = claim.above.value_or(-infinity);
  const double most = claim.below.value_or(infinity);
  if ((!claim.above || range.low > least) && (!claim.below || range.high < most)) {
    return "reproduced";
  }
  return range.high <= least || range.low >= most ? "not reproduced" : "within noise";
}

/// One run can meet a mark, but cannot tell a difference from noise.
ClaimResult conclude(ClaimResult result, const Claim& claim, const Estimate& estimate,
                     bool open_ended) {
  if (!std::isfinite(estimate.value) || (estimate.interval && std::isnan(estimate.interval->low))) {
    result.measured = "no ratio, since a value is not above 0";
    return result;
  }
  result.value = estimate.value;
  result.interval = estimate.interval;
  result.measured = in_words(claim, estimate);
  if (open_ended) result.measured += "; a run ended before the target";
  if (estimate.interval) {
    result.verdict = verdict_on(claim, *estimate.interval);
  } else if (claim.form == Form::alone) {
    result.verdict = verdict_on(claim, {estimate.value, open_ended ? infinity : estimate.value});
  }
  return result;
}

}  // namespace

std::vector<std::string> Findings::devices() const {
  std::vector<std::string> names;
  for (const VariantOutcomes& variant : variants) {
    for (const Outcome& outcome : variant.by_seed) {
      if (std::ranges::count(names, outcome.device) == 0) names.push_back(outcome.device);
    }
  }
  return names;
}

VariantResult summarise(const Findings& findings, size_t variant) {
  const std::vector<Outcome>& outcomes = findings.variants[variant].by_seed;
  VariantResult result{findings.experiment.variants[variant].name};
  if (!outcomes.empty()) result.lr = outcomes.front().lr;
  for (const Measure& measure : measures()) {
    const Readings readings(findings, variant, measure);
    result.diverged = readings.diverged;
    if (readings.values.empty()) continue;
    Spread spread{std::string(measure.name), readings.values, mean(readings.values),
                  deviation(readings.values)};
    spread.text = measure.show(Reading{spread.mean, readings.at_least});
    if (const auto& by = spread.deviation) {
      spread.text +=
          " ± " + (measure.fraction ? fmt::format("{:.2f}", 100 * *by) : measure.show(*by));
    }
    result.measures.push_back(std::move(spread));
  }
  return result;
}

ClaimResult judge(const Findings& findings, size_t index) {
  const Claim& claim = findings.experiment.claims[index];
  ClaimResult result{claim.text, claim.published, "not measured", {}, {}, "undecided"};
  if (const Outcome& timing = findings.timings[index]; !timing.time_ratios.empty()) {
    result =
        conclude(result, claim, exponential(mean_estimate(logarithms(timing.time_ratios))), false);
    result.measured += " on " + timing.device;
    return result;
  }
  const Measure& measure = measure_named(claim.measure);
  const Readings own(findings, claim.of, measure);
  const Readings other(findings, claim.other, measure);
  if (own.diverged + other.diverged > 0) {
    result.measured = "no figure, since a run diverged";
    return result;
  }
  if (own.values.empty() || other.values.empty()) return result;
  const std::vector<Variant>& variants = findings.experiment.variants;
  const bool same_models = variants[claim.of].source == variants[claim.other].source &&
                           own.values.size() == other.values.size();
  // Before training, one seed gives every variant the same images and the same random draws.
  const bool paired =
      same_models || (measure.untrained && own.values.size() == other.values.size());
  return conclude(result, claim, estimate_of(claim, own, other, paired),
                  own.at_least || other.at_least);
}

const Outcome& best_rate(const Experiment& experiment, const std::vector<Outcome>& by_rate) {
  const auto rank = [&](const Outcome& outcome) {
    const std::optional<Reading> steps = steps_to(outcome, experiment.target_error);
    if (outcome.diverged || outcome.train_error.empty()) return std::tuple(2, 0.0);
    if (!experiment.stop_at_target) {
      return std::tuple(0, outcome.top1_error.value_or(outcome.train_error.back()));
    }
    return steps->at_least ? std::tuple(1, outcome.train_error.back())
                           : std::tuple(0, steps->value);
  };
  return *std::ranges::min_element(by_rate, {}, rank);
}

}  // namespace rectifier::reproduce
