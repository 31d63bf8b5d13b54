#include "reproduce/measures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace rectifier::reproduce {
namespace {

using Read = std::optional<Reading>;
using Target = std::optional<double>;

template <std::optional<double> Outcome::* Member>
Read stored(const Outcome& outcome, Target /*target*/) {
  const std::optional<double>& value = outcome.*Member;
  return value ? Read({*value}) : std::nullopt;
}

template <std::vector<double> Outcome::* Curve>
Read last_of(const Outcome& outcome, Target /*target*/) {
  const std::vector<double>& curve = outcome.*Curve;
  return curve.empty() ? std::nullopt : Read({curve.back()});
}

Read gap(const Outcome& outcome, Target /*target*/) {
  if (!outcome.top1_error || outcome.train_error.empty()) return {};
  return Reading{*outcome.top1_error - outcome.train_error.back()};
}

Read learned(const Outcome& outcome, Target /*target*/) {
  if (outcome.train_error.empty()) return {};
  return Reading{1 - outcome.train_error.back() / outcome.chance_error};
}

template <bool First>
Read slope(const Outcome& outcome, Target /*target*/) {
  if (outcome.slopes.empty()) return {};
  return Reading{(First ? outcome.slopes.front() : outcome.slopes.back()).mean};
}

Read output_fall(const Outcome& outcome, Target /*target*/) {
  const std::vector<LayerVariances>& layers = outcome.variances;
  if (layers.empty()) return {};
  return Reading{std::sqrt(layers.front().forward.measured / layers.back().forward.measured)};
}

Read gradient_fall(const Outcome& outcome, Target /*target*/) {
  const std::vector<LayerVariances>& layers = outcome.variances;
  if (layers.empty()) return {};
  return Reading{std::sqrt(layers.back().backward.measured / layers.front().backward.measured)};
}

Read gradient_excess(const Outcome& outcome, Target /*target*/) {
  if (outcome.variances.empty()) return {};
  const Variance& first = outcome.variances.front().backward;
  return Reading{std::sqrt(first.theory / first.measured)};
}

Read of_a_pair(const Outcome& /*outcome*/, Target /*target*/) { return {}; }

constexpr std::array<Measure, 14> all{{
    {"top1_error", "Top-1 error", true, false, stored<&Outcome::top1_error>},
    {"top5_error", "Top-5 error", true, false, stored<&Outcome::top5_error>},
    {"train_error", "Training error", true, false, last_of<&Outcome::train_error>},
    {"train_loss", "Training loss", false, false, last_of<&Outcome::train_loss>},
    {"gap", "Validation less training error", true, false, gap},
    {"learned", "Share of guessing's training error removed", true, false, learned},
    {"steps", "Steps to the target", false, false, steps_to},
    {"images_per_second", "Images a second", false, false, stored<&Outcome::images_per_second>},
    {"first_slope", "The first layer's slope", false, false, slope<true>},
    {"last_slope", "The last layer's slope", false, false, slope<false>},
    {"time", "A step's time", false, false, of_a_pair},
    {"output_fall", "Fall of the outputs' std", false, true, output_fall},
    {"gradient_fall", "Fall of the gradient's std", false, true, gradient_fall},
    {"gradient_excess", "The gradient's fall beyond the derivation's", false, true,
     gradient_excess},
}};

}  // namespace

std::string Measure::show(double value) const {
  if (fraction) return fmt::format("{:.2f}%", 100 * value);
  const double size = std::abs(value);
  if (size < 100 || size >= 1e6 || std::isnan(size)) return fmt::format("{:.3g}", value);
  return fmt::format("{}{}", value < 0 ? "-" : "", fmt::group_digits(std::llround(size)));
}

std::string Measure::show(const Reading& reading) const {
  return (reading.at_least ? "over " : "") + show(reading.value);
}

std::span<const Measure> measures() { return all; }

std::vector<std::string> measure_names() {
  std::vector<std::string> names;
  for (const Measure& measure : all) names.emplace_back(measure.name);
  return names;
}

const Measure& measure_named(std::string_view name) {
  return *std::ranges::find(all, name, &Measure::name);
}

std::optional<Reading> steps_to(const Outcome& outcome, std::optional<double> target) {
  if (!target || outcome.train_error.empty()) return {};
  const auto steps = static_cast<double>(outcome.epoch_steps);
  double time = 0;  // in epochs
  double error = outcome.chance_error;
  for (size_t epoch = 0; epoch < outcome.train_error.size(); ++epoch) {
    const double middle = static_cast<double>(epoch) + 0.5;
    const double next = outcome.train_error[epoch];
    if (next <= *target) {
      const double share = error > *target ? (error - *target) / (error - next) : 1;
      return Reading{steps * std::lerp(time, middle, share)};
    }
    time = middle;
    error = next;
  }
  return Reading{steps * time, true};
}

}  // namespace rectifier::reproduce
