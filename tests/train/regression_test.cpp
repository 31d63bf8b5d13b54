#include "train/regression.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace rectifier::train {
namespace {

/// Two Gaussian classes, 3 to 1, whose first feature is `scale` * (50 +- 1 + noise).
LabelledFeatures two_clouds(float scale) {
  std::mt19937 random(1);
  std::normal_distribution<float> noise;
  LabelledFeatures features{3, 2};
  for (int i = 0; i < 8000; ++i) {
    const int label = features.labels.emplace_back(random() % 4 == 0 ? 1 : 0);
    for (const float centre : {label == 1 ? 51.0F : 49.0F, 0.0F, 7.0F}) {
      features.rows.push_back(scale * (centre + noise(random)));
    }
  }
  return features;
}

FittedClassifier fit(const LabelledFeatures& features, int threads = 1) {
  ThreadPool pool(threads);
  return fit_classifier(features, pool, [] {});
}

TEST(Regression, FindsBayesRuleAtAnyScale) {
  for (const float scale : {1e-3F, 1.0F, 1e4F}) {
    // The log odds are 2 (x - 50) - ln 3.
    const FittedClassifier fitted = fit(two_clouds(scale));
    const auto odds = [&](float x) {
      const std::vector<float>& w = fitted.weights;
      return scale * ((w[3] - w[0]) * x + (w[5] - w[2]) * 7) + fitted.bias[1] - fitted.bias[0];
    };
    EXPECT_NEAR(odds(50), -std::log(3), 0.15);
    EXPECT_NEAR(odds(51) - odds(50), 2, 0.15);
    EXPECT_NEAR(fitted.totals.top1_errors / fitted.totals.images, 0.127, 0.012);
  }
}

TEST(Regression, SeparatesMoreClassesThanATileHolds) {
  // Class c has feature c raised, so by symmetry that weight is its largest.
  constexpr int classes = 37;
  LabelledFeatures features{classes, classes, std::vector<float>(2 * classes * classes)};
  for (int i = 0; i < 2 * classes; ++i) {
    features.rows[i * classes + features.labels.emplace_back(i % classes)] = 1;
  }
  const FittedClassifier fitted = fit(features, 2);
  EXPECT_EQ(fitted.totals.top1_errors, 0);
  for (int label = 0; label < classes; ++label) {
    const auto own = fitted.weights.begin() + label * classes;
    EXPECT_EQ(std::max_element(own, own + classes) - own, label);
  }
  EXPECT_EQ(fitted.weights, fit(features, 1).weights);
}

TEST(Regression, GivesTheSameBitsOnAnyThreads) {
  EXPECT_EQ(fit(two_clouds(1), 1).weights, fit(two_clouds(1), 2).weights);
}

TEST(Regression, LearnsOnlyTheSharesFromFeaturesThatNeverVary) {
  const FittedClassifier fitted = fit({1, 2, {0.1F, 0.1F, 0.1F, 0.1F, 0.1F}, {0, 1, 1, 1, 1}});
  EXPECT_THAT(fitted.weights, testing::Each(0));
  EXPECT_NEAR(fitted.bias[1] - fitted.bias[0], std::log(4), 0.01);
}

}  // namespace
}  // namespace rectifier::train
