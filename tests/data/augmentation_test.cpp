#include <cmath>
#include <numbers>

#include "data/composing.h"
#include "data/eigenvectors.h"
#include "data/whitening.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

constexpr Size input{16, 16};

Image flat(std::array<uint8_t, 3> colour, Size size = input) {
  Image image{size, std::vector<uint8_t>(size.bytes())};
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = colour[i % 3];
  return image;
}

Sample whole(const Image& image) {
  return {.pixels = image.pixels.data(), .width = image.size.width, .height = image.size.height};
}

/// From 0 to 1.
double mean_of(const Image& image, size_t channel) {
  double sum = 0;
  for (size_t i = channel; i < image.pixels.size(); i += 3) sum += image.pixels[i];
  return sum / 255 / static_cast<double>(image.size.pixels());
}

class Augmenting : public Workspace {
 protected:
  /// A red picture of class 0 and a green one of class 1, of 40 x 50.
  template <class Check>
  void for_samples(const Augmentation& augmentation, int epochs, Check check) {
    write({{"a/1.png", encode_png(flat({255, 0, 0}, {40, 50}))},
           {"b/1.png", encode_png(flat({0, 255, 0}, {40, 50}))}});
    options = {{input, {20, 20}}, augmentation};
    const TrainingData data = prepare();
    for (int epoch = 0; epoch < epochs; ++epoch) {
      Loader loader = data.training_batches({.number = epoch});
      for (const Sample& sample : loader.next()->samples) check(sample);
    }
  }
};

TEST_F(Augmenting, ResizedCropsStayInsideAndCoverTheirRange) {
  std::vector<double> areas;
  std::vector<double> ratios;
  for_samples({.min_side = 20, .max_side = 20, .crop_area = 0.25F}, 500, [&](const Sample& s) {
    ASSERT_TRUE(s.left >= 0 && s.left + 16 * s.step_x <= s.width + 1e-3);
    ASSERT_TRUE(s.top >= 0 && s.top + 16 * s.step_y <= s.height + 1e-3);
    areas.push_back(256 * s.step_x * s.step_y / (20 * 25));
    ratios.push_back(s.step_x / s.step_y);
  });
  EXPECT_NEAR(std::ranges::min(areas), 0.255, 0.006);
  EXPECT_GT(std::ranges::max(areas), 0.9);
  EXPECT_NEAR(std::ranges::min(ratios), 0.755, 0.006);
  EXPECT_NEAR(std::ranges::max(ratios), 1.328, 0.006);
}

TEST_F(Augmenting, AMixedTargetIsTheShareOfThePixels) {
  for (const Augmentation& mixing : {Augmentation{.mixup = 1}, {.cutmix = 1}}) {
    int mixed = 0;
    for_samples(mixing, 100, [&](const Sample& sample) {
      const float green = std::lerp(static_cast<float>(sample.label),
                                    static_cast<float>(sample.mixed_label), sample.mixed_share);
      EXPECT_NEAR(mean_of(shown(sample, input), 1), green, 0.51 / 255);
      EXPECT_EQ(sample.key < 0, sample.mixed_share > 0);
      mixed += green > 0 && green < 1 ? 1 : 0;
    });
    EXPECT_NEAR(mixed, 100, 25);  // half of the partners are the picture itself
  }
}

TEST_F(Augmenting, ErasingPaintsABoxOfTheMeanColour) {
  int erased = 0;
  for_samples({.erase = 0.25F}, 400, [&](const Sample& sample) {
    // The mean has half of the other picture's colour.
    const double share = 2 * mean_of(shown(sample, input), 1 - sample.label);
    EXPECT_LT(share, 0.38);
    erased += share > 0 ? 1 : 0;
  });
  EXPECT_NEAR(erased, 200, 40);
}

TEST_F(Augmenting, AlternatingFlipsShowEachImageBothWaysInAnyTwoEpochs) {
  fill("train/a", 50);
  pictures({"train/b/1.png", "val/a/1.png"});
  options.augmentation.alternate_flips = true;
  const TrainingData data = prepare();
  std::map<int64_t, int> flips;
  for (const int epoch : {3, 4}) {
    Loader loader = data.training_batches({.number = epoch});
    const std::vector<Sample>& samples = loader.next()->samples;
    for (const Sample& sample : samples) flips[sample.key] += sample.flip ? 1 : 0;
    EXPECT_NEAR(std::ranges::count(samples, true, &Sample::flip), 25, 12);
  }
  EXPECT_THAT(flips, AllOf(testing::SizeIs(51), testing::Each(testing::Pair(testing::_, 1))));
}

TEST_F(Augmenting, ComposedPicturesDependOnNeitherTheBatchNorTheCache) {
  fill("a", 12);
  fill("b", 12);
  options.augmentation = {.shift = 1, .erase = 0.5F, .mixup = 0.5F, .cutmix = 1, .mix_share = 0.7F};
  const auto pictures = [&](int batch_size) {
    const TrainingData data = prepare();
    std::vector<std::vector<uint8_t>> all;
    Loader loader = data.training_batches({.seed = 5, .batch_size = batch_size});
    while (const Batch* batch = loader.next()) {
      for (const Sample& sample : batch->samples) all.push_back(shown(sample, {6, 6}).pixels);
    }
    return all;
  };
  setenv("RECTIFIER_CACHE_GB", "0", 1);
  const auto uncached = pictures(3);
  unsetenv("RECTIFIER_CACHE_GB");
  EXPECT_EQ(pictures(7), uncached);
}

TEST(Composing, MixupsSharesFollowTheBetaDistribution) {
  for (const float alpha : {0.01F, 0.2F, 1.0F, 4.0F}) {
    double variance = 0;
    for (uint64_t draw = 0; draw < 5000; ++draw) {
      variance +=
          std::pow(draw_composition({.mixup = alpha}, input, 9, 1, draw).share - 0.5, 2) / 5000;
    }
    EXPECT_NEAR(variance, 1 / (8 * alpha + 4), 0.004) << alpha;
  }
}

TEST(Composing, KeepsEachPicturesOwnFlipAndBlanksWhatLiesOutside) {
  const Image own = flat({9, 9, 9}, {1, 4});
  const Image other{{1, 4}, {1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4}};
  Sample shifted = whole(own);
  shifted.left = -1;
  shifted.flip = true;
  Image canvas;
  const Composition pasting{.partner = 0, .share = 0.5F, .pasted = {0, 2, {1, 2}}};
  // Once the back end has mirrored it, the partner's 1 and 2 lie where they did.
  EXPECT_TRUE(compose(pasting, shifted, whole(other), {1, 4}, {5, 6, 7}, canvas).flip);
  EXPECT_THAT(canvas.pixels, ElementsAre(5, 6, 7, 9, 9, 9, 2, 2, 2, 1, 1, 1));
}

TEST(Eigenvectors, OfAChainAreItsStandingWaves) {
  constexpr int size = 27;
  std::vector matrix(size, std::vector<double>(size));
  for (int i = 0; i + 1 < size; ++i) matrix[i][i + 1] = matrix[i + 1][i] = 1;
  const std::vector<Eigenvector> found = eigenvectors(matrix);
  for (int k = 0; k < size; ++k) {
    const double angle = (k + 1) * std::numbers::pi / (size + 1);
    EXPECT_NEAR(found[k].value, 2 * std::cos(angle), 1e-12);
    EXPECT_NEAR(found[k].direction[4], std::sin(5 * angle) * std::sqrt(2.0 / (size + 1)), 1e-12);
  }
}

using Whitening = Workspace;

TEST_F(Whitening, DecorrelatesPatchesAndLeavesColoursThatNeverOccurOut) {
  // Grey, and smooth from left to right, so that a 2 x 2 patch has four unequal components.
  std::vector<Image> images;
  for (int seed = 0; seed < 10; ++seed) {
    Image& image = images.emplace_back(noise(seed));
    for (size_t i = 3; i < image.pixels.size(); ++i) {
      image.pixels[i] =
          i % 3 == 0 ? (image.pixels[i] + image.pixels[i - 3]) / 2 : image.pixels[i - 1];
    }
    image.pixels[1] = image.pixels[2] = image.pixels[0];
    write("train/" + std::to_string(seed % 2) + "/" + std::to_string(seed) + ".png",
          encode_png(image));
  }
  pictures({"val/0/1.png"});
  options.view = {{8, 8}, {8, 8}};
  const TrainingData data = prepare();
  const std::vector<float> weights = whitening_filters(
      data.plain_batches({}, 10), {8, 8}, {.mean = {128, 128, 128}, .scale = {2, 2, 2}}, 2, 24);

  const auto response = [&](int filter, const Image& image, int place) {
    double sum = 0;
    for (int i = 0; i < 12; ++i) {
      const int pixel = (place / 7 + i / 2 % 2) * 8 + place % 7 + i % 2;
      sum += weights[filter * 12 + i] * 2.0 * (image.pixels[pixel * 3 + i / 4] - 128);
    }
    return sum;
  };
  for (int one = 0; one < 4; ++one) {
    for (int other = 0; other < 24; ++other) {
      double product = 0;
      for (const Image& image : images) {
        for (int i = 0; i < 49; ++i)
          product += response(one, image, i) * response(other, image, i) / 490;
      }
      EXPECT_NEAR(product, (other == one ? 1 : 0) - (other == one + 12 ? 1 : 0), 0.002);
    }
  }
  EXPECT_THAT(std::span(weights).subspan(48, 96), testing::Each(0));
}

}  // namespace
}  // namespace rectifier::data
