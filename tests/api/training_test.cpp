#include "api/training.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "model/model_file.h"

namespace rectifier::test {
namespace {

TEST_F(Training, ARunStoppedAtAnyStepEndsInTheSameFiles) {
  write_data();
  const std::vector<std::string> settings{"schedule=plateau", "plateau_patience=1", "shift=2",
                                          "colour_noise=0.1", "rebalance=true"};
  TrainOptions run = options("whole", settings);
  run.epochs = 10;  // more than the seven validation images can improve for
  const TrainResult whole = train_model(run, heard);
  run.out = folder / "pieces";
  EXPECT_LT(whole.epochs.back().lr, whole.epochs.front().lr);
  EXPECT_GE(train_in_pieces(run, 3), 8);
  expect_same_models("whole", "pieces");
}

TEST_F(Training, TheBestModelIsTheSameHoweverRarelyTheRunSaves) {
  write_data();
  // A second epoch at this rate only gets in the way, so an early one stays the best.
  std::vector<std::string> settings{"schedule=steps", "warmup=0", "drop_factor=0", "drop_at=0.25"};
  settings.emplace_back("checkpoint_share=1");
  const TrainResult often = train_model(options("often", settings), heard);
  settings.back() = "checkpoint_share=0";
  train_model(options("never", settings), heard);
  expect_same_models("often", "never");
  const double loss = often.epochs[often.best_epoch - 1].validation.value_or(Scores{}).loss;
  EXPECT_NEAR(score(folder / "never").scores.loss, loss, 0.02 * loss + 1e-4);
}

TEST_F(Training, AnotherSeedGivesOtherWeights) {
  write_data();
  train_model(options("one"), heard);
  train_model(options("two", {"seed=1"}), heard);
  EXPECT_FALSE(read_text(folder / "one/last.safetensors") ==
               read_text(folder / "two/last.safetensors"));
}

TEST_F(Training, AResumeRefusesChangedDataAndFollowsMovedData) {
  write_data();
  train_model(options("whole"), heard);
  Listener impatient(10);
  EXPECT_THROW(train_model(options("run"), impatient), Stopped);

  fs::rename(folder / "data/a/3.ppm", folder / "3.ppm");
  EXPECT_THAT(refusal([&] { resume_training({folder / "run"}, heard); }), HasSubstr("a/3.ppm"));
  fs::rename(folder / "3.ppm", folder / "data/a/3.ppm");
  fs::rename(folder / "data", folder / "moved");
  EXPECT_THAT(refusal([&] { resume_training({folder / "run"}, heard); }), HasSubstr("not at"));
  resume_training({folder / "run", folder / "moved"}, heard);
  expect_same_models("whole", "run");
}

TEST_F(Training, AResumeMayChangeThePrecisionAndTheThreads) {
  write_data();
  Listener impatient(10);
  EXPECT_THROW(train_model(options("run"), impatient), Stopped);
  const TrainResult result =
      resume_training({folder / "run", {}, {.precision = "fp32", .threads = 2}}, heard);
  EXPECT_EQ(result.epochs.size(), 4);
  EXPECT_THAT(read_text(folder / "run/config.toml"), HasSubstr("\"fp32\"\nthreads = 2"));
}

TEST_F(Training, DivergenceNamesTheStepAndKeepsOnlyFiniteWeights) {
  write_data();
  // The rate climbs to a ruinous one, with a checkpoint after every step.
  const TrainOptions doomed = options("run", {"lr=1e8", "warmup=1", "checkpoint_seconds=0"});
  EXPECT_THAT(
      [&] { train_model(doomed, heard); },
      testing::ThrowsMessage<Error>(testing::ContainsRegex("step [0-9]+.*last good.*--lr")));
  const model::Model kept = model::load_model(folder / "run/last.safetensors");
  for (int i = 0; i < std::ssize(kept.graph.parameters); ++i) {
    for (const float weight : kept.weights(i).numbers) ASSERT_TRUE(std::isfinite(weight));
  }
}

TEST_F(Training, ALossThatStaysAtGuessingIsReported) {
  write_data();
  TrainOptions run = options("stuck", {"lr=1e-9"});
  run.epochs = 6;
  run.batch = 100;
  train_model(run, heard);
  EXPECT_THAT(heard.warnings, HasSubstr("not learning: after 6 steps"));  // five would be too soon
  EXPECT_THAT(heard.warnings, HasSubstr("guessing gives 1.09"));          // ln 3
}

TEST_F(Training, ANetworkThatHasJustBegunToLearnIsNotCalledStuck) {
  write_data();
  constexpr double stuck = 0.98 * 1.0986;  // ln 3
  int late_starts = 0;
  for (int seed = 0; seed < 12; ++seed) {
    TrainOptions run = options(std::to_string(seed));
    run.epochs = 1;
    run.seed = seed;
    Listener listener;
    const Epoch epoch = train_model(run, listener).epochs.at(0);
    if (epoch.validation.value().loss >= stuck) continue;
    EXPECT_THAT(listener.warnings, Not(HasSubstr("not learning")));
    late_starts += epoch.train_loss >= stuck ? 1 : 0;
  }
  EXPECT_GT(late_starts, 0);
}

TEST_F(Training, ImbalanceIsReportedAndRebalancingFindsTheRareClass) {
  write_data({{"common", 400}, {"rare", 4}});
  TrainOptions plain = options("plain");
  plain.epochs = 1;
  train_model(plain, heard);
  EXPECT_THAT(heard.warnings, HasSubstr("--rebalance"));

  TrainOptions balanced = options("balanced");
  balanced.rebalance = true;
  Listener listener;
  train_model(balanced, listener);
  EXPECT_EQ(listener.warnings, "");
  const Scores scores = score(folder / "balanced").scores;
  EXPECT_GT(scores.balanced_accuracy, 0.95);
  EXPECT_EQ(scores.top5_error, std::nullopt);
}

TEST_F(Training, OneImageAClassTrainsWithoutValidation) {
  write_data({{"a", 1}, {"b", 1}});
  const TrainResult result = train_model(options("run"), heard);
  EXPECT_FALSE(result.epochs.back().validation.has_value());
  EXPECT_EQ(result.best_epoch, 4);
  EXPECT_TRUE(fs::exists(result.best_model));
}

TEST_F(Training, EvaluationTakesTheRunsOwnImagesEvenAfterTheModelHasMoved) {
  write_data();
  const TrainResult result = train_model(options("run"), heard);
  const int64_t held_out = result.epochs[0].validation.value_or(Scores{}).images;
  ASSERT_LT(held_out, 20);
  EXPECT_EQ(score(folder / "run").scores.images, held_out);
  fs::rename(result.best_model, folder / "model.safetensors");
  fs::remove_all(folder / "run");
  EXPECT_EQ(score(folder / "model.safetensors").scores.images, held_out);
}

TEST_F(Training, EvaluationScoresEachImageOnceAndAgreesWithPredictions) {
  write_data();
  TrainOptions brief = options("run", {"lr=1e-4"});  // poor enough to make mistakes
  brief.epochs = 1;
  const fs::path model = train_model(brief, heard).best_model;
  for (const int images : {1, 64, 65, 130}) {
    const fs::path data = folder / std::to_string(images);
    write_toy_classes(data, {{"a", images / 2}, {"b", images - images / 2}}, images + 1);
    const Scores scores = evaluate_model({model, data, false, compute}, heard).scores;

    double loss = 0;
    double wrong = 0;
    const auto add = [&](const Prediction& prediction) {
      const std::string label = fs::path(prediction.path).parent_path().filename();
      loss -= std::log(std::ranges::find(prediction.top, label, &Guess::name)->probability);
      wrong += prediction.top[0].name != label ? 1 : 0;
    };
    EXPECT_EQ(predict({.model = model, .paths = {data}, .compute = compute}, add, heard).images,
              images);
    EXPECT_EQ(scores.images, images);
    EXPECT_DOUBLE_EQ(scores.top1_error, wrong / images);
    EXPECT_NEAR(scores.loss, loss / images, 1e-5);
  }
}

TEST_F(Training, ThePapersRecipesRun) {
  write_data();
  for (const std::string& recipe : recipe_names()) {
    if (recipe == "fine-tune") continue;
    TrainOptions small = options(recipe);
    small.changes.size.reset();
    small.recipe = recipe;
    small.model = "cifar-local";
    small.lr = 1e-4;
    const TrainResult result = train_model(small, heard);
    const double loss = result.epochs[result.best_epoch - 1].validation.value_or(Scores{}).loss;
    EXPECT_NEAR(score(result.run).scores.loss, loss, 0.02 * loss + 1e-4) << recipe;
  }
}

TEST_F(Training, EveryOptimiserAndAugmentationResumesExactly) {
  write_data();
  for (const std::string optimiser : {"adamw", "nesterov"}) {
    TrainOptions run = options("whole-" + optimiser,
                               {"optimiser=" + optimiser, "lr=0.01", "clip=1", "averaging=0.9",
                                "norm_group=4", "crop_area=0.4", "flip=true", "mixup=0.4",
                                "cutmix=1", "mix_share=0.6", "erase=0.3", "steps=25"});
    run.model = "fast32";
    run.changes.width = 0.125;
    train_model(run, heard);
    run.out = folder / optimiser;
    EXPECT_GE(train_in_pieces(run, 5), 4);
    expect_same_models("whole-" + optimiser, optimiser);
  }
}

TEST_F(Training, EachKeyOfTheUpdateAndTheAugmentationChangesTheWeights) {
  write_data();
  std::set<std::vector<float>> results;
  for (const std::string setting : {"seed=0", "optimiser=momentum", "label_smoothing=0",
                                    "clip=0.01", "averaging=0", "norm_group=2", "crop_area=0.5",
                                    "alternate_flips=false", "mixup=1", "cutmix=1", "erase=1"}) {
    TrainOptions run = options(setting, {setting, "flip=true", "steps=4"});
    run.model = "fast32";
    run.changes.width = 0.125;
    const model::Model model = model::load_model(train_model(run, heard).best_model);
    const std::span weights = model.weights(model.graph.nodes.back().parameters[0]).numbers;
    EXPECT_TRUE(results.emplace(weights.begin(), weights.end()).second) << setting;
  }
}

TEST_F(Training, ModelFilesHoldTheAveragedWeightsThatWereScored) {
  write_data();
  TrainOptions run = options("run", {"averaging=0.99", "schedule=constant", "lr=0.02"});
  run.epochs = 2;
  const TrainResult result = train_model(run, heard);
  const double loss = result.epochs.back().validation.value().loss;
  EXPECT_NEAR(score(folder / "run/last.safetensors").scores.loss, loss, 0.02 * loss + 1e-4);
  EXPECT_TRUE(model::load_model(folder / "run/last.safetensors").averages.parameters.empty());
}

TEST_F(Training, EarlyStoppingEndsARunThatNoLongerImproves) {
  write_data();
  // The rate is 0 after the first two epochs.
  TrainOptions run = options("run", {"schedule=steps", "warmup=0", "drop_factor=0", "drop_at=0.02",
                                     "momentum=0", "early_stop=3"});
  run.epochs = 100;
  const TrainResult result = train_model(run, heard);
  EXPECT_LE(result.best_epoch, 2);
  EXPECT_EQ(result.epochs.size(), result.best_epoch + 3);
  EXPECT_THAT(heard.notices, HasSubstr("Stopping early, after 3 epochs"));
  EXPECT_EQ(resume_training({folder / "run"}, heard).epochs.size(), result.epochs.size());
}

TEST_F(Training, ATimeBudgetBecomesStepsThatTheRunKeepsTo) {
  write_data();
  TrainOptions run = options("timed");
  run.epochs = 30;
  run.time = "0.3s";
  const TrainResult timed = train_model(run, heard);
  EXPECT_THAT(read_text(folder / "timed/config.toml"),
              testing::ContainsRegex("\nsteps = [0-9]+\n"));

  // The stored steps decide, however long the pieces take.
  const TrainOptions again{.data = folder / "data",
                           .out = folder / "again",
                           .recipe = folder / "timed/config.toml",
                           .compute = compute};
  train_in_pieces(again, 1 + timed.epochs.size() * 2);
  expect_same_models("timed", "again");
}

TEST_F(Training, ARunOfOneStepSaysSoInTheSingular) {
  write_data();
  TrainOptions run = options("run", {"lr=1e-9"});
  run.epochs.reset();
  run.time = "0.000001s";
  EXPECT_EQ(train_model(run, heard).epochs.size(), 1);
  EXPECT_THAT(heard.notices, HasSubstr(": 1 epoch (1 step), batch 8"));
  EXPECT_THAT(heard.warnings, HasSubstr("No step fits"));
  EXPECT_THAT(heard.warnings, HasSubstr("after 1 step its loss"));
}

TEST_F(Training, ARunOfFormatOneEndsAsItDidInItsOwnRelease) {
  fs::copy("tests/api/released", folder / "old", fs::copy_options::recursive);
  const TrainResult then = resume_training({folder / "old/finished"}, heard);
  const TrainResult now = resume_training({folder / "old/unfinished", folder / "old/data"}, heard);
  ASSERT_EQ(then.epochs.size(), 60);
  ASSERT_EQ(now.epochs.size(), 60);
  EXPECT_EQ(now.best_epoch, then.best_epoch);
  const model::Model expected = model::load_model(then.run / "last.safetensors");
  const model::Model resumed = model::load_model(now.run / "last.safetensors");
  for (int i = 0; i < std::ssize(expected.graph.parameters); ++i) {
    EXPECT_THAT(resumed.weights(i).numbers,
                testing::Pointwise(testing::FloatNear(1e-6F), expected.weights(i).numbers));
  }
}

/// Stops a run once it is right four times in five.
struct UntilLearned : Observer {
  void epoch_ended(const Epoch& epoch, int /*epochs*/) override {
    learned = epoch.validation && epoch.validation->top1_error < 0.2;
  }
  bool stop_requested() override { return learned; }

  bool learned = false;
};

TEST_F(Training, EveryPresetLearnsUnderTheDefaultRecipe) {
  write_data({{"a", 300}, {"b", 300}});
  for (const std::string& preset : network_names()) {
    // Narrow, and about as small as its pools allow.
    TrainOptions run = options(preset);
    run.model = preset;
    const bool large =
        preset.starts_with("alexnet") || preset == "prelu-small" || preset == "prelu-deep30";
    run.changes = {.size = large ? "63" : "32", .width = 1.0 / 16};
    run.batch = 32;
    run.epochs = 10;
    UntilLearned observer;
    EXPECT_THROW(train_model(run, observer), Stopped) << preset;
  }
}

TEST_F(Training, TheDefaultRecipeLearnsAtAnyBatchSize) {
  write_data({{"a", 200}, {"b", 200}, {"c", 200}});
  for (const int batch : {1, 7, 64, 512}) {
    TrainOptions run = options(std::to_string(batch));
    run.batch = batch;
    run.epochs = 2 + batch / 32;
    train_model(run, heard);
    EXPECT_LT(score(run.out.value_or("")).scores.top1_error, 0.1) << batch;
  }
  EXPECT_THAT(heard.warnings, Not(HasSubstr("not learning")));
}

}  // namespace
}  // namespace rectifier::test
