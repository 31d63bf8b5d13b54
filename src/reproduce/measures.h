#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reproduce/outcome.h"

// The numbers that a claim can be about.
namespace rectifier::reproduce {

struct Reading {
  double value = 0;
  bool at_least = false;  ///< the run ended before the true value was reached
};

struct Measure {
  std::string_view name;
  std::string_view label;
  bool fraction = false;   ///< is shown in percent
  bool untrained = false;  ///< belongs to a variant with signal = true
  /// Nothing where the outcome lacks it.
  std::optional<Reading> (*read)(const Outcome& outcome, std::optional<double> target_error);

  /// "24.31%", "1,170", "0.251", "1.67e+04"
  std::string show(double value) const;
  /// With "over" before a lower bound.
  std::string show(const Reading& reading) const;
};

/// The first is the default.
std::span<const Measure> measures();
std::vector<std::string> measure_names();
const Measure& measure_named(std::string_view name);

/// The steps after which the training error fell to `target`. An epoch's error is a mean, so it
/// stands for the epoch's middle, and the curve runs straight between those.
std::optional<Reading> steps_to(const Outcome& outcome, std::optional<double> target);

}  // namespace rectifier::reproduce
