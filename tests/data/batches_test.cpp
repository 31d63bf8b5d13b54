#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/random.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using model::Fit;

std::vector<Sample> samples_of(Loader loader) {
  std::vector<Sample> samples;
  while (const Batch* batch = loader.next()) {
    samples.insert(samples.end(), batch->samples.begin(), batch->samples.end());
  }
  return samples;
}

using Batches = Workspace;

TEST_F(Batches, HoldEveryImageOnceAndResumeExactly) {
  fill("a", 25);
  fill("b", 25);
  options.augmentation.colour_noise = 0.1F;
  const TrainingData data = prepare();
  std::set<int64_t> keys;
  for (const Sample& sample : samples_of(data.training_batches({.batch_size = 8}))) {
    EXPECT_EQ(sample.label, data.dataset().items.at(sample.key).label);
    EXPECT_EQ(data.dataset().items[sample.key].split, Split::train);
    EXPECT_TRUE(keys.insert(sample.key).second);
  }
  EXPECT_EQ(keys.size(), data.training_images());

  const auto run = [&](const Epoch& epoch) {
    return transcript(data.training_batches(epoch), {6, 6});
  };
  const Names whole = run({.seed = 5, .number = 2, .batch_size = 8});
  EXPECT_EQ(run({.seed = 5, .number = 2, .batch_size = 8, .first_batch = 3}),
            Names(whole.begin() + 24, whole.end()));
  EXPECT_EQ(run({.seed = 5, .number = 2, .batch_size = 1000}), whole);
  EXPECT_NE(run({.seed = 5, .number = 3}), whole);
  EXPECT_NE(run({.seed = 6, .number = 2}), whole);
  EXPECT_THAT(run({.first_batch = 1}), IsEmpty());
}

TEST_F(Batches, CanBeBalanced) {
  fill("train/a", 101);
  pictures({"train/b/1.png", "val/a/1.png"});
  const auto samples = samples_of(prepare().training_batches({.balanced = true}));
  EXPECT_EQ(std::ranges::count(samples, 0, &Sample::label), 51);
  EXPECT_EQ(std::ranges::count(samples, 1, &Sample::label), 51);
}

/// Many draws of two pictures of 40 x 80.
class Draws : public Workspace {
 protected:
  std::vector<Sample> draw(const Augmentation& augmentation, Size input = {16, 16}) {
    write({{"a/1.png", png(1, {40, 80})}, {"b/1.png", png(2, {40, 80})}});
    options = {{input, {20, 20}}, augmentation};
    const TrainingData data = prepare();
    statistics = data.statistics();
    std::vector<Sample> samples;
    for (int epoch = 0; epoch < 1000; ++epoch) {
      std::ranges::copy(samples_of(data.training_batches({.number = epoch})),
                        std::back_inserter(samples));
    }
    return samples;
  }

  template <class Measure>
  static std::set<float> values(const std::vector<Sample>& samples, Measure measure) {
    std::set<float> seen;
    for (const Sample& sample : samples) seen.insert(std::invoke(measure, sample));
    return seen;
  }

  Statistics statistics;
};

TEST_F(Draws, OfAlexNetArePlainCropsOfTheCentreSquare) {
  const auto samples = draw({.colour_noise = 0.1F});
  EXPECT_THAT(values(samples, &Sample::left), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(values(samples, &Sample::top), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_NEAR(std::ranges::count(samples, true, &Sample::flip), 1000, 70);
  double red = 0;
  for (const Sample& sample : samples) {
    ASSERT_TRUE(sample.width == 20 && sample.step_x == 1 && sample.step_y == 1);
    ASSERT_TRUE(sample.mean_left == sample.left && sample.mean_top == sample.top);
    red += std::pow(sample.colour[0], 2) / 2000;
  }
  // The noise has the colours' own covariance, times 0.1 squared.
  EXPECT_NEAR(std::sqrt(red) / statistics.deviation[0], 0.1, 0.005);
}

TEST_F(Draws, OfHeCoverTheWholePictureAtEveryScale) {
  const auto samples = draw({.min_side = 20, .max_side = 24});
  EXPECT_THAT(values(samples, [](const Sample& s) { return std::round(24 / s.step_y); }),
              ElementsAre(20, 21, 22, 23, 24));
  EXPECT_THAT(values(samples, &Sample::width), ElementsAre(48));
  EXPECT_EQ(*values(samples, &Sample::left).begin(), 0);
  EXPECT_NEAR(*values(samples, [](const Sample& s) { return s.left + 16 * s.step_x; }).rbegin(), 48,
              1e-4);
  EXPECT_THAT(values(samples, &Sample::mean_left), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(values(draw({.min_side = 20, .max_side = 20}), &Sample::step_x), ElementsAre(1));
}

TEST_F(Draws, OfSmallImagesShiftIntoPadding) {
  const auto samples = draw({.shift = 2, .flip = false}, {20, 20});
  EXPECT_THAT(values(samples, &Sample::left), ElementsAre(-2, -1, 0, 1, 2));
  EXPECT_THAT(values(samples, &Sample::mean_left), ElementsAre(0));
  EXPECT_THAT(values(samples, &Sample::flip), ElementsAre(0));
  EXPECT_THAT(values(draw({.crop = false}), &Sample::top), ElementsAre(2));
}

TEST_F(Batches, ShowTheSameCentreInValidationEvaluationAndPreview) {
  RandomStream random(1, Purpose::synthetic, 0);
  const auto size = [&](int least, int spread) {
    return Size{least + static_cast<int>(random.below(spread)),
                least + static_cast<int>(random.below(spread))};
  };
  pictures({"train/a/1.png", "train/b/1.png"});
  for (int i = 0; i < 8; ++i) fill("val/a", 1, size(1, 1 << (i + 2)));
  const Dataset scored = find_evaluation_set(root, {"a", "b"}, "", pool);
  for (int trial = 0; trial < 18; ++trial) {
    const View view{size(100, 20), size(120, 40), static_cast<Fit>(trial % 3)};
    const int side = std::min(view.frame.height, view.frame.width);
    options = {view,
               trial % 2 == 0 ? Augmentation{} : Augmentation{.min_side = side, .max_side = 200}};
    const TrainingData data = prepare();
    const std::vector<Sample> samples = samples_of(data.validation_batches(3));
    for (size_t i = 0; i < scored.items.size(); ++i) {
      EXPECT_TRUE(shown(samples.at(i), view.input).pixels ==
                  centre_view(scored.path_of(i), view).pixels);
      EXPECT_LT(samples[i].key, data.cached_keys());
    }
    for (const Sample& sample : samples_of(data.training_batches({}))) {
      EXPECT_EQ(std::ranges::count(samples, sample.key, &Sample::key), 0);
      EXPECT_LE(sample.mean_left + view.input.width, view.frame.width);
      EXPECT_LE(sample.mean_top + view.input.height, view.frame.height);
    }
  }
}

}  // namespace
}  // namespace rectifier::data
