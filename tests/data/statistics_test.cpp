#include <cmath>

#include "base/random.h"
#include "data/workspace.h"

namespace rectifier::data {
namespace {

using model::Fit;
using testing::FloatNear;
using testing::Pointwise;

using Sums = Workspace;

std::string plain(Size size, std::array<uint8_t, 3> colour) {
  Image image{size, std::vector<uint8_t>(size.bytes())};
  for (size_t i = 0; i < size.bytes(); ++i) image.pixels[i] = colour[i % 3];
  return encode_png(image);
}

TEST_F(Sums, FindTheComponentsOfKnownColours) {
  // 100 + or - (60, 80, 0), + or - (0, 0, 30)
  write({{"train/a/1.png", plain({8, 8}, {160, 180, 130})},
         {"train/a/2.png", plain({8, 8}, {160, 180, 70})},
         {"train/b/1.png", plain({8, 8}, {40, 20, 130})},
         {"train/b/2.png", plain({8, 8}, {40, 20, 70})},
         {"val/b/1.png", png(1)}});
  const Statistics statistics = prepare().statistics();
  EXPECT_THAT(statistics.mean, ElementsAre(100, 100, 100));
  EXPECT_THAT(statistics.deviation, ElementsAre(60, 80, 30));
  EXPECT_THAT(statistics.component_deviations, Pointwise(FloatNear(1e-3F), {100, 30, 0}));
  EXPECT_THAT(statistics.components[0], Pointwise(FloatNear(1e-6F), {0.6, 0.8, 0.0}));
}

TEST_F(Sums, EqualThoseOfPlainLoopsOverTheTrainingImages) {
  const Size size{9, 45};
  fill("a", 20, size);
  fill("b", 20, size);
  options.view = {size, size};
  const TrainingData data = prepare();
  std::vector<double> mean_image(size.bytes());
  std::vector<uint8_t> values;
  for (size_t item = 0; item < 40; ++item) {
    if (data.dataset().items[item].split != Split::train) continue;
    for (const uint8_t value : data.dataset().image(item).pixels) {
      mean_image[values.size() % size.bytes()] +=
          value / static_cast<double>(data.training_images());
      values.push_back(value);
    }
  }
  const Statistics& statistics = data.statistics();
  EXPECT_THAT(statistics.mean_image, Pointwise(FloatNear(1e-3F), mean_image));
  for (size_t rank = 0; rank < 3; ++rank) {
    double squares = 0;
    for (size_t i = 0; i < values.size(); i += 3) {
      double along = 0;
      for (size_t c = 0; c < 3; ++c) {
        along += static_cast<double>(values[i + c] - statistics.mean[c]) *
                 statistics.components[rank][c];
      }
      squares += along * along;
    }
    EXPECT_NEAR(statistics.component_deviations[rank], std::sqrt(3 * squares / values.size()),
                1e-3);
  }
}

TEST_F(Sums, LeavePaddingOut) {
  write({{"a/1.png", plain({4, 8}, {10, 10, 10})}, {"b/1.png", plain({2, 1}, {30, 30, 30})}});
  options.view = {{200, 200}, {200, 200}, Fit::pad};
  const std::vector<float> mean = prepare().statistics().mean_image;
  const auto at = [&](size_t y, size_t x) { return mean[(y * 200 + x) * 3]; };
  EXPECT_THAT((std::array{at(100, 49), at(49, 100), at(50, 50), at(0, 0)}),
              ElementsAre(10, 30, 20, 20));
}

}  // namespace
}  // namespace rectifier::data
