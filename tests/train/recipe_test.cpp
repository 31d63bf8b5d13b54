#include "train/recipe.h"

#include <gmock/gmock.h>

#include "support/refusal.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"
#include "train/config.h"
#include "train/recipe_keys.h"
#include "train/settle.h"

namespace rectifier::train {
namespace {

using test::refusal;
using testing::HasSubstr;

constexpr DataFacts photos{{375, 500}, 100'000, 1000};

Recipe settled(const std::string& source, const std::vector<std::string>& assignments = {},
               const DataFacts& facts = photos) {
  RecipeRequest request{source};
  for (const std::string& assignment : assignments)
    request.settings.push_back({assignment, "--set"});
  return settle(request, facts);
}

data::TrainingOptions reading(const Recipe& recipe) {
  return data_options(recipe, view_for(recipe, build_network(recipe)));
}

model::Distribution start_of(const model::Graph& graph, const std::string& name) {
  return std::ranges::find(graph.parameters, name, &model::Parameter::name)->start;
}

TEST(Recipe, BothPapersShareTheirUpdateAndAugmentation) {
  for (const char* name : {"alexnet-2012", "he-2015"}) {
    const Recipe recipe = settled(name);
    const plan::Options update = training_options(recipe, 128);
    EXPECT_EQ(recipe.batch, 128);
    EXPECT_EQ(recipe.lr, 0.01);
    EXPECT_EQ(recipe.warmup, 0);
    EXPECT_EQ(recipe.schedule, Schedule::plateau);
    EXPECT_EQ(recipe.drop_factor, 0.1);
    EXPECT_EQ(update.momentum, 0.9F);
    EXPECT_EQ(update.weight_decay, 0.0005F);
    EXPECT_TRUE(update.decay_biases);

    const data::TrainingOptions options = reading(recipe);
    EXPECT_EQ(options.view.frame, (data::Size{256, 256}));
    EXPECT_EQ(options.view.input, (data::Size{224, 224}));
    EXPECT_TRUE(options.augmentation.crop && options.augmentation.flip);
    EXPECT_EQ(options.augmentation.colour_noise, 0.1F);

    const data::Statistics statistics{.mean_image = std::vector<float>(256UL * 256 * 3)};
    const auto normalisation = preprocessing_for(recipe, options.view, statistics).normalisation;
    EXPECT_EQ(normalisation.mean_height, 256);
    EXPECT_THAT(normalisation.scale, testing::Each(1));

    const model::Graph graph = build_network(recipe).graph;
    EXPECT_FALSE(std::get<model::Dropout>(graph.nodes[graph.nodes.size() - 2].layer).rescale);
  }
}

TEST(Recipe, AlexnetsIsThePapers) {
  const Recipe recipe = settled("alexnet-2012");
  EXPECT_EQ(recipe.epochs, 90);
  EXPECT_EQ(recipe.plateau_drops, 3);
  EXPECT_EQ(reading(recipe).augmentation.max_side, 0);
  const model::Graph graph = build_network(recipe).graph;
  EXPECT_EQ(start_of(graph, "conv1.weight").scale, 0.01F);
  EXPECT_EQ(start_of(graph, "conv2.bias").scale, 1);
  EXPECT_EQ(settled("alexnet-2012", {"batch=32"}).lr, 0.01);
}

TEST(Recipe, HesJittersTheScaleOfAllButTheSmallModel) {
  const Recipe recipe = settled("he-2015");
  EXPECT_EQ(recipe.epochs, 80);
  EXPECT_EQ(recipe.plateau_drops, 2);
  EXPECT_EQ(reading(recipe).augmentation.min_side, 256);
  EXPECT_EQ(reading(recipe).augmentation.max_side, 512);
  EXPECT_EQ(reading(settled("he-2015", {"model=prelu-small"})).augmentation.max_side, 256);
  // The paper's worked example: 0.059 for 64 filters.
  const model::Graph vgg = build_network(settled("he-2015", {"model=vgg13"})).graph;
  EXPECT_NEAR(start_of(vgg, "conv1.weight").scale, 0.059, 5e-4);
}

TEST(Recipe, CifarsCropsTwentyFourOfThirtyTwo) {
  const Recipe recipe = settled("cifar-2012", {}, {{32, 32}, 50'000, 10});
  EXPECT_EQ(recipe.lr, 0.001);
  EXPECT_EQ(reading(recipe).view.input, (data::Size{24, 24}));
  EXPECT_EQ(reading(recipe).view.frame, (data::Size{32, 32}));
  EXPECT_EQ(start_of(build_network(recipe).graph, "conv1.weight").scale, 1e-4F);
}

TEST(Recipe, TheDefaultRateFollowsTheBatchUnlessItIsGiven) {
  const double at_64 = settled("default", {"batch=64"}).lr;
  EXPECT_DOUBLE_EQ(settled("default", {"batch=16"}).lr, at_64 / 4);
  EXPECT_DOUBLE_EQ(settled("default", {"batch=100"}).lr, at_64 * 1.25);
  EXPECT_DOUBLE_EQ(settled("default", {"batch=4096"}).lr, at_64 * 1.5);
  EXPECT_DOUBLE_EQ(settled("default", {"batch=512"}, {{224, 224}, 16, 2}).lr, at_64 / 4);
  EXPECT_EQ(settled("default", {"batch=16", "lr=0.5"}).lr, 0.5);
}

TEST(Recipe, TheNetworkSuitsTheImages) {
  for (const auto& [recipe, network] : {std::pair("", "fast32"), {"default", "prelu-tiny"}}) {
    const Recipe digits = settled(recipe, {}, {{28, 28}, 60'000, 10});
    EXPECT_EQ(digits.model, network);
    EXPECT_EQ(digits.size, "28");
    EXPECT_EQ(digits.flip, false);
    EXPECT_EQ(settled(recipe, {}, {{24, 72}, 100, 2}).size, "24x72");
    for (const data::Size size : {data::Size{1, 1}, {30, 4000}, {127, 127}, {8000, 6000}}) {
      EXPECT_EQ(build_network(settled(recipe, {}, {size, 2, 2}), 2).graph.classes(), 2);
    }
  }
  EXPECT_EQ(settled("default").model, "alexnet");
}

TEST(Recipe, OnlyPhotosWithoutANetworkOrARecipeAreFineTuned) {
  EXPECT_EQ(settled("").from, "hf:timm/resnet18.a1_in1k");
  EXPECT_TRUE(settled("", {"epochs=3", "size=160", "freeze=stage1"}).from);
  EXPECT_FALSE(settled("", {}, {{127, 500}, 100, 2}).from);
  for (const char* setting : {"model=resnet18", "width=0.5", "init=he", "activation=prelu"}) {
    EXPECT_FALSE(settled("", {setting}).from) << setting;
  }
  for (const std::string& name : recipe_names()) {
    EXPECT_EQ(settled(name).from.has_value(), name == "fine-tune");
  }
  const test::TemporaryFolder folder;
  test::write_text(folder / "own.toml", "freeze = 'none'");
  EXPECT_THAT(refusal([&] { settled(folder / "own.toml"); }), HasSubstr("--from"));
  EXPECT_EQ(settled(folder / "own.toml", {"from=x"}).optimiser, settled("fine-tune").optimiser);
}

TEST(Recipe, FineTuningTakesAtLeastOnePassAndFewerTheMoreImagesThereAre) {
  int before = max_epochs;
  for (const int64_t images : {2, 20, 300, 2000, 20'000, 100'000, 10'000'000}) {
    const Recipe recipe = settled("", {}, {{375, 500}, images, 2});
    EXPECT_THAT(recipe.epochs.value(), testing::AllOf(testing::Ge(2), testing::Le(before)));
    before = recipe.epochs.value();
  }
  EXPECT_EQ(before, 2);
}

TEST(Recipe, FineTuningKeepsTheSourcesViewAndSuitsTheRateToItsWeights) {
  model::Model trained{model::load_network("prelu-tiny", {.size = model::Size{40, 40}}).graph};
  trained.preprocessing = {50, 50, model::Fit::stretch, {}, model::Filter::bicubic};
  trained.weights = [](int) { return model::Values::own(std::vector(100, -0.02F)); };
  const Source source{trained};
  const Recipe recipe = settle({"", {{"from=x"}, {"size=80"}}}, photos, &source);
  EXPECT_EQ(recipe.frame, "100");
  EXPECT_EQ(recipe.fit, model::Fit::stretch);
  EXPECT_EQ(recipe.filter, model::Filter::bicubic);
  EXPECT_NEAR(recipe.lr, settled("fine-tune").lr / 10, 1e-9);
  EXPECT_EQ(settle({"", {{"from=x"}, {"lr=0.5"}}}, photos, &source).lr, 0.5);
}

TEST(Recipe, ThePapersTakeNothingNewerWithAnyNetwork) {
  for (const char* name : {"alexnet-2012", "he-2015", "cifar-2012"}) {
    const Recipe recipe = settled(name, {"model=fast32"});
    EXPECT_EQ(recipe.optimiser, plan::Optimiser::momentum);
    EXPECT_EQ(recipe.label_smoothing + recipe.averaging + recipe.crop_area + recipe.erase, 0);
    EXPECT_FALSE(recipe.alternate_flips);
  }
}

TEST(Recipe, ATimeTakesThePlaceOfTheRecipesEpochs) {
  EXPECT_EQ(settled("alexnet-2012", {"time=10m"}).epochs, max_epochs);
  EXPECT_EQ(settled("alexnet-2012", {"time=10m", "epochs=4"}).epochs, 4);
}

TEST(Recipe, AFileStartsFromItsBaseAndSettingsComeLast) {
  const test::TemporaryFolder folder;
  test::write_text(folder / "net.toml", "size = 8\ninit = 0.5\nlayers = [{type = 'classifier'}]");
  test::write_text(folder / "a.toml", "model = 'net.toml'\nepochs = 3\nseed = 4");
  test::write_text(folder / "b.toml",
                   "\xEF\xBB\xBF"
                   "base = 'a.toml'\r\nepochs = 5\r\nlr = 0.2\r\n");
  const Recipe recipe = settled(folder / "b.toml", {"seed=6"});
  EXPECT_EQ(recipe.epochs, 5);
  EXPECT_EQ(recipe.seed, 6);
  EXPECT_EQ(recipe.lr, 0.2);
  EXPECT_EQ(recipe.schedule, Schedule::cosine);
  EXPECT_EQ(build_network(recipe).graph.parameters.at(0).start.scale, 0.5F);

  test::write_text(folder / "a.toml", "base = 'b.toml'");
  EXPECT_THAT(refusal([&] { settled(folder / "b.toml"); }), HasSubstr("its own base"));
  test::write_text(folder / "a.toml", "\n[for.alexnet]\nwarmupp = 0.1");
  EXPECT_THAT(refusal([&] { settled(folder / "a.toml"); }), HasSubstr("'warmup'"));
}

TEST(Recipe, RefusesWhatIsWrongOrWouldDoNothing) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"momentun=0.5"}, "'momentum'"},
      {{"schedule=cosin"}, "'cosine'"},
      {{"epochs=0"}, "epochs"},
      {{"lr=nan"}, "lr"},
      {{"flip=maybe"}, "true or false"},
      {{"scale_jitter=[2, 1]"}, "least and the most"},
      {{"frame=100"}, "smaller than the network's input"},
      {{"seed=1", "seed=2"}, "twice"},
      {{"plateau_patience=3"}, "would do nothing"},
      {{"time=10"}, "its unit"},
      {{"epsilon=1e-6"}, "adamw"},
      {{"mix_share=0.5"}, "without mixup"},
      {{"freeze=conv1"}, "--from"},
      {{"crop_area=0.5", "shift=2"}, "beside crop_area"},
      {{"from=x", "normalise=channel"}, "would do nothing"},
      {{"from=x", "freeze=stage9"}, "no hidden layer named 'stage9'"},
      {{"drop_at=0.5"}, "would do nothing"}};
  for (const auto& [settings, reason] : cases) {
    EXPECT_THAT(refusal([&] { settled("default", settings); }), HasSubstr(reason));
  }
  EXPECT_THAT(refusal([] { settled("he-2016"); }), HasSubstr("'he-2015'"));
}

TEST(Config, ComesBackWholeAndServesAsARecipe) {
  const test::TemporaryFolder folder;
  for (const std::string& name : recipe_names()) {
    const Config config{settled(name, {"group='\"(\\d+)'"}),
                        name,
                        "/a \"b\"/猫",
                        "",
                        true,
                        {"fc1", "a\"b"},
                        "cpu",
                        "fp32",
                        3,
                        7};
    test::write_text(folder / "config.toml", to_toml(config));
    EXPECT_EQ(to_toml(load_config(folder / "config.toml")), to_toml(config));
    EXPECT_EQ(to_toml(settled(folder / "config.toml")), to_toml(config.recipe));
  }
  test::write_text(folder / "config.toml", "format = 3\nnew_key = 1");
  EXPECT_THAT(refusal([&] { load_config(folder / "config.toml"); }), HasSubstr("later Rectifier"));
}

}  // namespace
}  // namespace rectifier::train
