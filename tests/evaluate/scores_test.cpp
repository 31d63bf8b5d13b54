#include "evaluate/scores.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

namespace rectifier::evaluate {
namespace {

using testing::ElementsAre;

TEST(TopClasses, AreInOrderAndTiesGoToTheEarlier) {
  const std::vector probabilities{0.1F, 0.3F, 0.1F, 0.4F, 0.1F};
  EXPECT_THAT(top_classes(probabilities, 3), ElementsAre(3, 1, 0));
  EXPECT_THAT(top_classes(probabilities, 99), ElementsAre(3, 1, 0, 2, 4));
}

TEST(TopClasses, EachHasExactlyItsRankOfClassesAhead) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<float> scores(1 + random() % 30);
    for (float& score : scores) score = static_cast<float>(random() % 8);
    const std::vector<int> top = top_classes(scores, 5);
    ASSERT_EQ(top.size(), std::min<size_t>(5, scores.size()));
    for (int rank = 0; rank < std::ssize(top); ++rank) {
      int ahead = 0;
      for (int other = 0; other < std::ssize(scores); ++other) {
        const float own = scores[top[rank]];
        ahead += scores[other] > own || (scores[other] == own && other < top[rank]) ? 1 : 0;
      }
      EXPECT_EQ(ahead, rank);
    }
  }
}

TEST(Scores, AlwaysGuessingTheCommonClassHasHalfTheBalancedAccuracy) {
  const std::vector<ClassScore> classes{{.images = 99, .correct = 99}, {.images = 1}};
  const Scores scores = scores_of(classes, {});
  EXPECT_EQ(scores.images, 100);
  EXPECT_DOUBLE_EQ(scores.top1_error, 0.01);
  EXPECT_DOUBLE_EQ(scores.balanced_accuracy, 0.5);
}

TEST(Scores, AClassWithoutImagesIsLeftOutOfTheBalance) {
  std::vector<ClassScore> classes{{.images = 2, .correct = 1}, {.images = 2, .correct = 2}};
  classes.resize(6);
  const Scores scores = scores_of(classes, {.loss = 10, .top5_errors = 1});
  EXPECT_DOUBLE_EQ(scores.balanced_accuracy, 0.75);
  EXPECT_DOUBLE_EQ(scores.loss, 2.5);
  EXPECT_EQ(scores.top5_error, 0.25);
}

TEST(Scores, FiveClassesHaveNoTopFive) {
  EXPECT_EQ(scores_of(std::vector(5, ClassScore{.images = 1}), {}).top5_error, std::nullopt);
}

}  // namespace
}  // namespace rectifier::evaluate
