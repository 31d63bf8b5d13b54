#include <algorithm>

#include "api/training.h"
#include "model/model_file.h"

namespace rectifier::test {
namespace {

constexpr const char* first_layers = R"(size = 16
frame = 18
layers = [
  { type = "conv", channels = 8, kernel = 3, norm = true },
  { type = "residual", layers = [{ type = "conv", channels = 8, kernel = 3, pad = 1, norm = true }] },
)";
constexpr const char* added_layer = R"({ type = "conv", channels = 8, kernel = 3, pad = 1 },)";
constexpr const char* last_layers = R"({ type = "global-avg-pool" }, { type = "classifier" }])";

/// The run `old` has learned the classes a, b and c; `data` then holds four others.
class FineTuning : public Training {
 protected:
  FineTuning() {
    write_text(folder / "net.toml", std::string(first_layers) + last_layers);
    write_data();
    TrainOptions run = options("old", {"fit=pad", "lr=0.05"});
    run.model = folder / "net.toml";
    run.changes = {};
    train_model(run, heard);
    fs::rename(folder / "data", folder / "old-data");
    write_toy_classes(folder / "data", {{"w", 20}, {"x", 20}, {"y", 20}, {"z", 20}}, 2);
  }

  TrainOptions tuning(const std::string& run, std::vector<std::string> settings = {}) const {
    TrainOptions tuned = options(run, std::move(settings));
    tuned.model.reset();
    tuned.changes = {};
    tuned.from = folder / "old";
    return tuned;
  }

  model::Model load(const std::string& run) const {
    return model::load_model(folder / run /
                             (run == "old" ? "best.safetensors" : "last.safetensors"));
  }

  /// The parameters, other than the classifier's, that differ from those of `old`.
  std::vector<std::string> changed(const std::string& run) const {
    const model::Model before = load("old");
    const model::Model after = load(run);
    std::vector<std::string> names;
    for (int i = 0; i + 2 < std::ssize(before.graph.parameters); ++i) {
      if (std::ranges::equal(before.weights(i).numbers, after.weights(i).numbers)) continue;
      names.push_back(before.graph.parameters[i].name);
    }
    return names;
  }
};

TEST_F(FineTuning, TheFirstEpochFitsOnlyANewLastLayerAndKeepsThePreprocessing) {
  TrainOptions run = tuning("run");
  run.epochs = 1;
  train_model(run, heard);
  EXPECT_THAT(heard.notices, testing::ContainsRegex("Loaded 4 layers from .*old; new: classifier"));
  EXPECT_THAT(changed("run"), testing::IsEmpty());
  EXPECT_EQ(score(folder / "run").scores.top1_error, 0);
  const model::Preprocessing kept = load("run").preprocessing;
  EXPECT_EQ(kept.normalisation.mean, load("old").preprocessing.normalisation.mean);
  EXPECT_EQ(kept.frame_height, 18);
  EXPECT_EQ(kept.fit, model::Fit::pad);
  EXPECT_FALSE(fs::exists(folder / "run/.source.safetensors"));
}

TEST_F(FineTuning, FrozenLayersStayAsTheyAreButOnlyForThatRun) {
  train_model(tuning("run", {"freeze=conv1", "freeze_statistics=true"}), heard);
  EXPECT_THAT(changed("run"),
              testing::ElementsAre("block1.conv1.weight", "block1.conv1_norm.weight",
                                   "block1.conv1_norm.bias"));
  EXPECT_THAT(load("run").graph.parameters,
              testing::Each(testing::Field(&model::Parameter::rate_factor, 1)));

  TrainOptions next = tuning("next", {"freeze=none"});
  next.from = folder / "run/last.safetensors";
  EXPECT_GT(train_model(next, heard).epochs[0].lr, 0);  // the same classes need no fitting
  EXPECT_THAT(heard.notices, HasSubstr("with its classifier"));
  EXPECT_EQ(changed("next").size(), 10);
}

TEST_F(FineTuning, AnAddedLayerStartsByChangingNothing) {
  write_text(folder / "deeper.toml", std::string(first_layers) + added_layer + last_layers);
  TrainOptions run = tuning("run", {"lr=1e-12", "init=auto", "freeze=all"});
  run.data = folder / "old-data";
  run.model = folder / "deeper.toml";
  const double loss = train_model(run, heard).epochs[0].validation.value().loss;
  EXPECT_THAT(heard.notices, HasSubstr("with its classifier; new: conv2."));
  const Scores old =
      evaluate_model({.model = folder / "old", .data = run.data, .compute = compute}, heard).scores;
  EXPECT_NEAR(loss, old.loss, 0.03 * old.loss + 1e-3);
}

TEST_F(FineTuning, ANamedNetworkKeepsTheSourcesUnscaledDropout) {
  TrainOptions first = options("first", {"rescale_dropout=false", "lr=0.002"});
  const TrainResult before = train_model(first, heard);
  TrainOptions second = options("second", {"lr=1e-12"});
  second.from = before.run;
  const double loss = before.epochs[before.best_epoch - 1].validation.value().loss;
  EXPECT_NEAR(train_model(second, heard).epochs[0].validation.value().loss, loss, 0.01 * loss);
  second.settings = {"rescale_dropout=true"};
  EXPECT_THAT(refusal([&] { train_model(second, heard); }), HasSubstr("rescale_dropout=false"));
}

TEST_F(FineTuning, ValidatingOnTheSourcesTrainingImagesIsReported) {
  for (const bool resplit : {false, true}) {
    TrainOptions run = tuning(resplit ? "resplit" : "same", {"steps=1"});
    if (resplit) run.settings.emplace_back("validation_share=0.8");
    run.data = folder / "old-data";
    Listener listener;
    train_model(run, listener);
    EXPECT_EQ(listener.warnings.find("flatter") != std::string::npos, resplit);
  }
}

TEST_F(FineTuning, ATinyBatchKeepsTheStatisticsAndCannotMeasureNewOnes) {
  TrainOptions run = tuning("run", {"freeze=none"});
  run.batch = 1;
  EXPECT_EQ(train_model(run, heard).epochs.back().validation.value().top1_error, 0);
  EXPECT_THAT(changed("run"), AllOf(testing::SizeIs(6), Each(Not(HasSubstr("running")))));
  run.from.reset();
  run.settings.clear();
  run.model = folder / "net.toml";
  run.out = folder / "scratch";
  EXPECT_THAT(refusal([&] { train_model(run, heard); }), HasSubstr("batch normalisation"));
}

TEST_F(FineTuning, AResumeIsExactAndNeedsNoSource) {
  const std::vector<std::string> settings{"freeze=conv1", "loaded_rate_factor=0.5",
                                          "averaging=0.9"};
  train_model(tuning("whole", settings), heard);
  // How often the listing asks, before there is a run, depends on the clock.
  struct OnceBegun : Listener {
    OnceBegun(int questions, fs::path folder) : Listener(questions), run(std::move(folder)) {}
    bool stop_requested() override { return fs::exists(run) && Listener::stop_requested(); }
    fs::path run;
  };
  // While the images are read, in the fitting, in its validation and in the steps.
  const std::vector patiences{1, 3, 11, 12, 13, 20};
  for (const int patience : patiences) {
    fs::remove_all(folder / "cache");
    OnceBegun impatient(patience, folder / std::to_string(patience));
    EXPECT_THROW(train_model(tuning(std::to_string(patience), settings), impatient), Stopped);
  }
  fs::remove_all(folder / "old");
  for (const int patience : patiences) {
    resume_training({folder / std::to_string(patience)}, heard);
    expect_same_models("whole", std::to_string(patience));
  }
}

TEST_F(FineTuning, WhatCannotBeLoadedIsRefusedAndLeavesNoRun) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"width=2", "--width that it was trained with"},
      {"model=alexnet", "smallest size"},
      {"freeze=conv7", "'conv7'"}};
  for (const auto& [setting, reason] : cases) {
    EXPECT_THAT(refusal([&] { train_model(tuning("run", {setting}), heard); }), HasSubstr(reason));
    EXPECT_FALSE(fs::exists(folder / "run"));
  }
  TrainOptions preset = tuning("run");
  preset.from = "resnet18";
  EXPECT_THAT(refusal([&] { train_model(preset, heard); }), HasSubstr("--model resnet18"));
}

}  // namespace
}  // namespace rectifier::test
