#include "train/regression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "base/shape.h"
#include "data/vectorise.h"

namespace rectifier::train {
namespace {

// The descent works on centred features whose mean squared length is 1.
constexpr int64_t batch = 64;
constexpr int64_t least_steps = 1000;
constexpr int64_t least_passes = 10;
constexpr float highest_rate = 8;
constexpr float momentum = 0.9F;
constexpr float bias_rate_factor = 0.05F;
constexpr float prior_variance = 20;  ///< of a weight

RECTIFIER_VECTORISE float dot(const float* __restrict one, const float* __restrict other,
                              int64_t count) {
  constexpr int lanes = 32;
  std::array<float, lanes> sums{};
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    for (int lane = 0; lane < lanes; ++lane) sums[lane] += one[i + lane] * other[i + lane];
  }
  for (; i < count; ++i) sums[0] += one[i] * other[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

/// to = keep * to + factor * from
RECTIFIER_VECTORISE void blend(float* __restrict to, float keep, const float* __restrict from,
                               float factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = keep * to[i] + factor * from[i];
}

class Descent {
 public:
  Descent(LabelledFeatures features, ThreadPool& pool)
      : rows_(std::move(features.rows)),
        labels_(std::move(features.labels)),
        width_(features.width),
        classes_(features.classes),
        pool_(pool),
        mean_(width_),
        weights_(classes_ * width_),
        velocities_(weights_.size()),
        bias_(classes_),
        probabilities_(batch * classes_) {
    standardise();
  }

  int64_t images() const { return std::ssize(labels_); }

  /// On the `batch` rows from `first` on, which wrap around.
  void step(int64_t first, float rate) {
    const int64_t count = std::min(batch, images());
    predict(first, count);
    const float penalty = 1 / (prior_variance * static_cast<float>(images()));
    pool_.parallel_for(classes_, [&](int64_t label, int /*worker*/) {
      float* weights = &weights_[label * width_];
      float* velocity = &velocities_[label * width_];
      blend(velocity, momentum, weights, penalty, width_);
      for (int64_t i = 0; i < count; ++i) {
        const float target = labels_[(first + i) % images()] == label ? 1 : 0;
        const float error =
            (probabilities_[i * classes_ + label] - target) / static_cast<float>(count);
        blend(velocity, 1, row(first + i), error, width_);
        bias_[label] -= rate * bias_rate_factor * error;
      }
      blend(weights, 1, velocity, -rate, width_);
    });
  }

  /// For the features as they were given.
  FittedClassifier result() {
    backend::Totals totals;
    for (int64_t first = 0; first < images(); first += batch) {
      const int64_t count = std::min(batch, images() - first);
      predict(first, count);
      for (int64_t i = 0; i < count; ++i) {
        const std::span guesses = std::span(probabilities_).subspan(i * classes_, classes_);
        const float right = guesses[labels_[first + i]];
        const auto rank = std::ranges::count_if(guesses, [&](float p) { return p > right; });
        totals.add(-std::log(std::max(right, 1e-30F)), static_cast<int>(rank), 0);
      }
    }
    for (float& weight : weights_) weight *= scale_;
    for (int64_t label = 0; label < classes_; ++label) {
      bias_[label] -= dot(&weights_[label * width_], mean_.data(), width_);
    }
    return {std::move(weights_), std::move(bias_), totals};
  }

 private:
  float* row(int64_t index) { return &rows_[index % images() * width_]; }

  void standardise() {
    const auto count = static_cast<float>(images());
    for (int64_t i = 0; i < images(); ++i) blend(mean_.data(), 1, row(i), 1 / count, width_);
    double power = 0;
    for (int64_t i = 0; i < images(); ++i) {
      blend(row(i), 1, mean_.data(), -1, width_);
      power += dot(row(i), row(i), width_) / count;
    }
    // Rows that differ only by rounding say nothing.
    const bool vary = power > 1e-9 * dot(mean_.data(), mean_.data(), width_);
    scale_ = vary ? static_cast<float>(1 / std::sqrt(power)) : 0;
    for (float& value : rows_) value *= scale_;
  }

  /// Leaves the rows' probabilities in probabilities_.
  void predict(int64_t first, int64_t count) {
    pool_.parallel_for(classes_, [&](int64_t label, int /*worker*/) {
      for (int64_t i = 0; i < count; ++i) {
        probabilities_[i * classes_ + label] =
            bias_[label] + dot(&weights_[label * width_], row(first + i), width_);
      }
    });
    for (int64_t i = 0; i < count; ++i) {
      const std::span scores = std::span(probabilities_).subspan(i * classes_, classes_);
      const float highest = std::ranges::max(scores);
      float sum = 0;
      for (float& score : scores) sum += score = std::exp(score - highest);
      for (float& score : scores) score /= sum;
    }
  }

  std::vector<float> rows_;
  std::vector<int> labels_;
  int64_t width_;
  int64_t classes_;
  ThreadPool& pool_;
  std::vector<float> mean_;
  float scale_ = 0;
  std::vector<float> weights_;
  std::vector<float> velocities_;
  std::vector<float> bias_;
  std::vector<float> probabilities_;  // batch x classes
};

}  // namespace

FittedClassifier fit_classifier(LabelledFeatures features, ThreadPool& pool,
                                FunctionRef<void()> between_steps) {
  Descent descent(std::move(features), pool);
  const int64_t steps = std::max(least_steps, least_passes * divide_up(descent.images(), batch));
  for (int64_t step = 0; step < steps; ++step) {
    const float left = 1 - static_cast<float>(step) / static_cast<float>(steps);
    descent.step(step * batch, highest_rate * left);
    between_steps();
  }
  return descent.result();
}

}  // namespace rectifier::train
