#include "evaluate/metrics.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace rectifier::evaluate {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

std::vector<std::string> numbered(int classes) {
  std::vector<std::string> names;
  for (int label = 0; label < classes; ++label) names.push_back(std::to_string(label));
  return names;
}

ImageOutcome guessed(int label, int guess, int classes) {
  std::vector<float> probabilities(classes);
  probabilities[guess] = 1;
  return outcome_of(0, label, probabilities);
}

/// Each pair is a label and the probability of class 1.
std::optional<double> auc(const std::vector<std::pair<int, float>>& images) {
  std::vector<ImageOutcome> outcomes;
  for (const auto& [label, p] : images)
    outcomes.push_back(outcome_of(0, label, std::array{1 - p, p}));
  return measure(outcomes, numbered(2)).roc_auc;
}

TEST(Outcome, KeepsTheFiveBestAndTheLabelsRank) {
  const ImageOutcome outcome =
      outcome_of(7, 6, std::array{0.1F, 0.3F, 0.1F, 0.2F, 0.0F, 0.2F, 0.1F});
  EXPECT_EQ(outcome.rank, 5);
  EXPECT_EQ(outcome.label_probability, 0.1F);
  EXPECT_THAT(outcome.best, ElementsAre(FieldsAre(1, 0.3F), FieldsAre(3, 0.2F), FieldsAre(5, 0.2F),
                                        FieldsAre(0, 0.1F), FieldsAre(2, 0.1F)));
  EXPECT_EQ(guessed(0, 1, 2).best[2].label, -1);
}

// The values are SciPy's binomtest(k, n).proportion_ci(method="wilson").
TEST(Wilson, AgreesWithSciPy) {
  const auto expect = [](int64_t hits, int64_t trials, double low, double high) {
    EXPECT_THAT(wilson_interval(hits, trials),
                FieldsAre(testing::DoubleNear(low, 1e-6), testing::DoubleNear(high, 1e-6)));
  };
  expect(0, 20, 0, 0.1611252);
  expect(1, 10, 0.01787621, 0.40415);
  expect(81, 263, 0.2552885, 0.3662096);
  expect(20, 20, 0.8388748, 1);
  expect(9100, 50000, 0.1786425, 0.1854064);
}

TEST(Metrics, OfAHandCountedMatrix) {
  // Class 2 is never predicted, class 3 has no images, and class 4 is neither seen nor predicted.
  const std::vector<Confusion> cells{{0, 0, 5}, {0, 1, 2}, {0, 3, 1},
                                     {1, 0, 1}, {1, 1, 3}, {2, 1, 4}};
  std::vector<ImageOutcome> outcomes;
  for (const Confusion& cell : cells) {
    outcomes.insert(outcomes.begin(), cell.images, guessed(cell.label, cell.predicted, 5));
  }
  const Metrics metrics = measure(outcomes, numbered(5));
  EXPECT_EQ(metrics.confusion, cells);
  EXPECT_EQ(metrics.scores.top1_error, 0.5);
  EXPECT_DOUBLE_EQ(metrics.scores.balanced_accuracy, (5.0 / 8 + 3.0 / 4) / 3);
  EXPECT_TRUE(std::isfinite(metrics.scores.loss));
  EXPECT_FALSE(metrics.top5_interval || metrics.roc_auc);
  const auto figures = [&](int label) {
    const ClassScore& score = metrics.per_class[label];
    return std::tuple(score.precision(), score.recall(), score.f1());
  };
  constexpr auto none = std::nullopt;
  EXPECT_THAT(figures(0), FieldsAre(5.0 / 6, 5.0 / 8, 5.0 / 7));
  EXPECT_THAT(figures(1), FieldsAre(1.0 / 3, 3.0 / 4, 6.0 / 13));
  EXPECT_THAT(figures(2), FieldsAre(none, 0, 0));
  EXPECT_THAT(figures(3), FieldsAre(0, none, 0));
  EXPECT_THAT(figures(4), FieldsAre(none, none, none));
}

TEST(Metrics, TakeTheLossAndTopFiveFromTheLogitsWhereTheyCan) {
  const std::vector outcomes{guessed(0, 6, 7), guessed(5, 6, 7), guessed(6, 6, 7),
                             guessed(6, 6, 7)};
  EXPECT_EQ(measure(outcomes, numbered(7)).scores.top5_error, 0.25);
  const Metrics exact = measure(outcomes, numbered(7), LogitSums{.loss = 800, .top5_errors = 2});
  EXPECT_EQ(exact.scores.loss, 200);
  EXPECT_EQ(exact.scores.top5_error, 0.5);
  EXPECT_DOUBLE_EQ(exact.top5_interval->low + exact.top5_interval->high, 1);
}

TEST(Metrics, OfManyClassesHoldOnlyTheCellsThatOccur) {
  const std::vector outcomes{guessed(21'999, 3, 22'000), guessed(3, 3, 22'000)};
  EXPECT_THAT(measure(outcomes, numbered(22'000)).confusion,
              ElementsAre(Confusion{3, 3, 1}, Confusion{21'999, 3, 1}));
}

TEST(RocAuc, CountsATieAsHalfAndNeedsBothClasses) {
  EXPECT_EQ(auc({{0, 0.1F}, {0, 0.4F}, {1, 0.35F}, {1, 0.8F}}), 0.75);
  EXPECT_EQ(auc({{0, 0.5F}, {1, 0.5F}, {1, 0.5F}}), 0.5);
  EXPECT_EQ(auc({{0, 0}, {0, 1}, {1, 1}}), 0.75);
  EXPECT_EQ(auc({{1, 0.2F}, {1, 0.7F}}), std::nullopt);
}

TEST(RocAuc, TellsApartProbabilitiesThatWereRoundedToOne) {
  const std::vector outcomes{outcome_of(0, 0, std::array{1e-10F, 1.0F}),
                             outcome_of(1, 1, std::array{1e-20F, 1.0F})};
  EXPECT_EQ(measure(outcomes, numbered(2)).roc_auc, 1);
}

TEST(RocAuc, IsTheShareOfPairsInTheRightOrder) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<std::pair<int, float>> images(2 + random() % 40);
    for (auto& image : images) image = {random() % 2, static_cast<float>(random() % 9) / 8};
    images[0].first = 1 - images[1].first;
    double pairs = 0;
    double ordered = 0;
    for (const auto& [low_label, low] : images) {
      for (const auto& [high_label, high] : images) {
        if (low_label >= high_label) continue;
        ++pairs;
        ordered += low == high ? 0.5 : static_cast<double>(low < high);
      }
    }
    EXPECT_DOUBLE_EQ(auc(images).value(), ordered / pairs);
  }
}

}  // namespace
}  // namespace rectifier::evaluate
