#include "reproduce/statistics.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace rectifier::reproduce {
namespace {

double count(Sample values) { return static_cast<double>(values.size()); }

Estimate around(double value, double variance, double freedom) {
  const double reach = variance > 0 ? critical_t(freedom) * std::sqrt(variance) : 0;
  return {value, Interval{value - reach, value + reach}};
}

}  // namespace

double mean(Sample values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / count(values);
}

std::optional<double> deviation(Sample values) {
  if (values.size() < 2) return {};
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / (count(values) - 1));
}

double critical_t(double freedom) {
  // With t = sqrt(freedom) tan(angle), the density is in proportion to cos(angle)^(freedom - 1).
  constexpr int slices = 20'000;
  constexpr double slice = std::numbers::pi / 2 / slices;
  const auto mass = [&](int index) {
    return std::pow(std::cos((index + 0.5) * slice), freedom - 1);
  };
  double left = 0;
  for (int index = 0; index < slices; ++index) left += 0.95 * mass(index);
  int index = 0;
  for (; left > mass(index); ++index) left -= mass(index);
  return std::sqrt(freedom) * std::tan((index + left / mass(index)) * slice);
}

Estimate mean_estimate(Sample values) {
  const std::optional<double> spread = deviation(values);
  if (!spread) return {mean(values)};
  return around(mean(values), *spread * *spread / count(values), count(values) - 1);
}

Estimate difference(Sample first, Sample second) {
  const double value = mean(first) - mean(second);
  const std::optional<double> one = deviation(first);
  const std::optional<double> other = deviation(second);
  if (!one && !other) return {value};
  const double a = std::pow(one ? *one : *other, 2) / count(first);
  const double b = std::pow(other ? *other : *one, 2) / count(second);
  if (!one || !other) return around(value, a + b, count(first) + count(second) - 2);
  const double freedom =
      (a + b) * (a + b) / (a * a / (count(first) - 1) + b * b / (count(second) - 1));
  return around(value, a + b, freedom);
}

Estimate paired_difference(Sample first, Sample second) {
  std::vector<double> differences;
  for (size_t i = 0; i < first.size(); ++i) differences.push_back(first[i] - second[i]);
  return mean_estimate(differences);
}

}  // namespace rectifier::reproduce
