#pragma once

#include <optional>
#include <span>

#include "rectifier/metrics.h"

// Means over a few seeds, with Student's 95% intervals.
namespace rectifier::reproduce {

using Sample = std::span<const double>;

struct Estimate {
  double value = 0;
  std::optional<Interval> interval;  ///< none if there is no spread to go by
};

double mean(Sample values);
/// With n - 1 degrees of freedom; none for one value.
std::optional<double> deviation(Sample values);

/// The t below which 97.5% of Student's distribution lies. `freedom` is 1 or more.
double critical_t(double freedom);

Estimate mean_estimate(Sample values);

/// The first mean less the second, by Welch's method. A single value is taken to vary as much as
/// the other sample's do.
Estimate difference(Sample first, Sample second);

/// The same for values that belong together one by one.
Estimate paired_difference(Sample first, Sample second);

}  // namespace rectifier::reproduce
