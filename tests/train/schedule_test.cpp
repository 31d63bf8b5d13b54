#include "train/schedule.h"

#include <gmock/gmock.h>

#include <random>

#include "model/network.h"
#include "support/refusal.h"
#include "train/budget.h"
#include "train/duration.h"
#include "train/history.h"
#include "train/state.h"

namespace rectifier::train {
namespace {

std::vector<Epoch> with_errors(const std::vector<double>& errors) {
  std::vector<Epoch> history;
  for (const double error : errors) {
    history.push_back({.number = static_cast<int>(history.size()) + 1,
                       .validation = Scores{.top1_error = error}});
  }
  return history;
}

TEST(Schedule, WarmsUpAndThenFollowsACosine) {
  const Recipe recipe{.lr = 2, .schedule = Schedule::cosine, .warmup = 0.25};
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 0, 16, 0), 0.5);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 3, 16, 0), 2);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 4, 16, 0), 2);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 8, 16, 0), 1.5);  // cos 60 degrees is a half
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 10, 16, 0), 1);
}

TEST(Schedule, LinearFallsEvenlyAfterTheWarmUp) {
  const Recipe recipe{.lr = 2, .schedule = Schedule::linear, .warmup = 0.2};
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 2, 10, 0), 2);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 6, 10, 0), 1);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 9, 10, 0), 0.25);
}

TEST(Length, StepsCutTheLastEpochShortAndFittingTakesNone) {
  const model::Graph graph = model::load_network("prelu-tiny").graph;
  const Length cut = length_of({.epochs = 9, .steps = 25}, graph, 73, 8);
  EXPECT_EQ(cut.epochs, 3);
  EXPECT_EQ(cut.steps_in(2), 20);
  EXPECT_EQ(cut.steps_in(3), 25);
  const Length fitted = length_of({.fit_classifier = true, .epochs = 3}, graph, 1'000'000, 100);
  EXPECT_EQ(fitted.fitted_images, 5000);
  EXPECT_EQ(fitted.steps_in(1), 0);
  EXPECT_EQ(fitted.steps, 20'000);
}

TEST(Length, BatchNormalisationSkipsALastBatchThatIsUnderHalfFull) {
  const model::Graph graph = model::load_network("fast32").graph;
  EXPECT_EQ(length_of({.epochs = 1}, graph, 75, 8).steps, 9);
  EXPECT_EQ(length_of({.epochs = 1}, graph, 76, 8).steps, 10);
  EXPECT_EQ(length_of({.epochs = 1}, graph, 1, 1).steps, 1);
}

TEST(Budget, LeavesRoomForFittingAndEveryValidation) {
  // 95 s: 12 to fit and validate, 6 epochs of 12, and of the last 11, 2 to validate.
  const Length length{.fitted_images = 40, .epoch_steps = 20};
  EXPECT_EQ(steps_within(100.1, {0.5, 0.25}, length, 8), 6 * 20 + 18);
  EXPECT_EQ(steps_within(12, {0.5, 0.25}, length, 8), 0);
  EXPECT_EQ(steps_within(-3, {0.5, 0.25}, {.epoch_steps = 20}, 0), 0);
}

TEST(Duration, TakesWhatPeopleTypeAndNothingAmbiguous) {
  for (const char* text : {"90s", "1.5m", "1m30s", "1 min 30 secs", "1.5 Minutes", "0.025h"}) {
    EXPECT_DOUBLE_EQ(parse_duration(text).value_or(0), 90) << text;
  }
  EXPECT_EQ(parse_duration("1d 2hrs"), 26 * 3600);
  for (const char* text : {"", "10", "m", "0m", "-1m", "1h30", "10ms", "1:30", "infs", "1,5h"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Schedule, EveryStepOfAnyRunHasARateAboveZeroAndUpToThePeak) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const Recipe recipe{.schedule = static_cast<Schedule>(random() % 5),
                        .warmup = static_cast<double>(random() % 11) / 10};
    const auto steps = static_cast<int64_t>(1 + random() % 40);
    for (int64_t step = 0; step < steps; ++step) {
      ASSERT_GT(learning_rate(recipe, step, steps, 1), 0);
      ASSERT_LE(learning_rate(recipe, step, steps, 1), recipe.lr * (1 + 1e-12));
    }
  }
}

TEST(Schedule, StepsDropAtTheirShares) {
  const Recipe recipe{.lr = 1, .schedule = Schedule::steps, .drop_at = {0.5, 0.9}};
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 49, 100, 0), 1);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 50, 100, 0), 0.1);
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 90, 100, 0), 0.01);
}

TEST(Schedule, APlateauDropsTheRateALimitedNumberOfTimes) {
  const Recipe recipe{.schedule = Schedule::plateau, .plateau_drops = 2, .plateau_patience = 2};
  const auto history = with_errors({0.9, 0.8, 0.8, 0.7, 0.75, 0.7, 0.72, 0.71, 0.7, 0.7, 0.7});
  std::vector<int> drops;
  for (size_t done = 1; done <= history.size(); ++done) {
    drops.push_back(plateau_drops(recipe, std::span(history).first(done)));
  }
  EXPECT_THAT(drops, testing::ElementsAre(0, 0, 0, 0, 0, 1, 1, 2, 2, 2, 2));
  EXPECT_DOUBLE_EQ(learning_rate(recipe, 0, 100, 2), 1e-4);
}

TEST(History, TheBestEpochHasTheLowestErrorAndThenTheLowestLoss) {
  auto history = with_errors({0.5, 0.2, 0.2, 0.3});
  history[1].validation = Scores{.loss = 0.9, .top1_error = 0.2};
  history[3].validation = Scores{.top1_error = 0.3, .balanced_accuracy = 0.6};
  EXPECT_EQ(best_epoch(history, false), 3);
  EXPECT_EQ(best_epoch(history, true), 4);
  EXPECT_EQ(best_epoch(std::vector<Epoch>{{1}, {2}}, false), 2);
  EXPECT_EQ(best_epoch({}, false), 0);
}

TEST(History, MetricsLeaveBlankWhatWasNotMeasured) {
  const std::vector<Epoch> history{{1, 0.01, 2.5, 0.5, Scores{8, 2, 0.25, {}, 0.7}, 100, 0.125, 3},
                                   {2, 0.001, 1.5, 0.25, {}, 200, 0, 2}};
  EXPECT_EQ(metrics_csv(history),
            "epoch,lr,train_loss,train_top1_error,val_loss,val_top1_error,val_top5_error,"
            "val_balanced_accuracy,images_per_second,data_wait,seconds\n"
            "1,0.01,2.5,0.5,2,0.25,,0.7,100,0.1250,3.000\n"
            "2,0.001,1.5,0.25,,,,,200,0.0000,2.000\n");
}

TEST(State, ComesBackExactly) {
  const State state{.history = {{1, 0.1 / 3, 1e-300, 0.2, Scores{7, 2.0 / 3, 1.0 / 7, 0.1, 0.3}}},
                    .batch_size = 5,
                    .batches = int64_t{1} << 40,
                    .totals = {35, 1.0 / 3, 2},
                    .tuning = "a\n\"b\""};
  const State read = state_from(to_metadata(state), "last");
  EXPECT_EQ(read.batches, state.batches);
  EXPECT_EQ(read.totals.loss, 1.0 / 3);
  EXPECT_EQ(read.tuning, state.tuning);
  EXPECT_EQ(read.history.at(0).validation.value_or(Scores{}).top1_error, 1.0 / 7);
  EXPECT_EQ(to_metadata(read), to_metadata(state));
  EXPECT_THAT(test::refusal([] { state_from({}, "last"); }), testing::HasSubstr("last does not"));
}

}  // namespace
}  // namespace rectifier::train
