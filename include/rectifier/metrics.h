#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/observer.h"

namespace rectifier {

/// Wilson's 95% confidence interval of a fraction.
struct Interval {
  double low = 0;
  double high = 1;
};

struct ClassScore {
  std::string name;
  int64_t images = 0;        ///< that have this label
  int64_t correct = 0;       ///< of those, the ones whose best class it is
  int64_t predicted = 0;     ///< of all images, the ones whose best class it is
  int64_t top5_correct = 0;  ///< of its images, the ones that have it among their five best

  /// None if the class was never predicted.
  std::optional<double> precision() const { return share(correct, predicted); }
  /// Also called the class's accuracy. None if it has no images.
  std::optional<double> recall() const { return share(correct, images); }
  /// None if it has no images and was never predicted.
  std::optional<double> f1() const { return share(2 * correct, images + predicted); }

 private:
  static std::optional<double> share(int64_t part, int64_t whole) {
    if (whole == 0) return std::nullopt;
    return static_cast<double>(part) / static_cast<double>(whole);
  }
};

/// The class's top-1 error by one model minus that by another. None if it has no images.
inline std::optional<double> error_difference(const ClassScore& own, const ClassScore& other) {
  if (own.images == 0) return std::nullopt;
  return static_cast<double>(other.correct - own.correct) / static_cast<double>(own.images);
}

/// A cell of the confusion matrix. Classes are indices into Metrics::per_class.
struct Confusion {
  int label = 0;
  int predicted = 0;
  int64_t images = 0;

  bool operator==(const Confusion&) const = default;
};

/// How a model did on labelled images, in full.
struct Metrics {
  Scores scores;
  Interval top1_interval;                 ///< of the error
  std::optional<Interval> top5_interval;  ///< none up to five classes
  std::optional<double> roc_auc;          ///< only with two classes, if both have images
  std::vector<ClassScore> per_class;      ///< in the model's order
  /// The cells that are not zero, the diagonal's too, by label and then by prediction.
  std::vector<Confusion> confusion;
};

}  // namespace rectifier
