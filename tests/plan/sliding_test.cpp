#include "plan/sliding.h"

#include <gmock/gmock.h>

#include <set>

#include "base/random.h"
#include "plan/canvas.h"
#include "plan/trial.h"

namespace rectifier::plan {
namespace {

class Noise {
 public:
  Noise(int height, int width)
      : pixels_(size_t{3} * height * width), height_(height), width_(width) {
    RandomStream random(height, Purpose::synthetic, width);
    for (uint8_t& value : pixels_) value = static_cast<uint8_t>(random.bits());
  }
  Sample sample(bool flip = false) const {
    return {.pixels = pixels_.data(), .width = width_, .height = height_, .flip = flip};
  }

 private:
  std::vector<uint8_t> pixels_;
  int height_;
  int width_;
};

const model::Normalisation grey{.mean = {120, 125, 130}, .scale = {0.02F, 0.02F, 0.02F}};

std::vector<float> predict(const model::Graph& graph, const model::ValueSource& weights,
                           const std::vector<Sample>& samples) {
  const auto backend = backend::reference::make_backend();
  Engine engine(*backend, graph, grey, {});
  engine.load_weights(weights);
  std::vector<float> probabilities(samples.size() * graph.classes());
  engine.predict(samples, probabilities);
  return probabilities;
}

// Without padding, a window of the last map is the map of a crop.
TEST(Sliding, WindowsAreTheCropsOfAnUnpaddedNetwork) {
  model::Graph graph = model::start_graph("unpadded", 10, 10);
  graph.append("conv", model::Convolution{4, 3});
  graph.append("act", model::Activation{model::ActivationKind::relu});
  graph.append("pool", model::Pool{});
  graph.append("fc", model::FullyConnected{3});
  const auto backend = backend::reference::make_backend({.fold = true});
  SlidingEngine engine(*backend, graph, grey, varied_weights(graph));
  const Noise picture(17, 21);
  for (const bool flip : {false, true}) {
    for (const Windows windows : {Windows::all, Windows::five}) {
      std::vector<Sample> crops;
      for (int top = 0; top <= 6; top += 2) {
        for (int left = 0; left <= 10; left += 2) {
          const bool chosen = (top % 6 == 0 && left % 10 == 0) || (top == 2 && left == 4);
          if (windows == Windows::five && !chosen) continue;
          crops.push_back(picture.sample(flip));
          crops.back().top = static_cast<float>(top);
          crops.back().left = static_cast<float>(flip ? 11 - left : left);
        }
      }
      const std::vector<float> each = predict(graph, varied_weights(graph), crops);
      std::vector<float> mean(3);
      for (size_t i = 0; i < each.size(); ++i)
        mean[i % 3] += each[i] / static_cast<float>(crops.size());
      std::vector<float> slid(3);
      engine.predict(std::vector{picture.sample(flip)}, windows, slid);
      EXPECT_THAT(slid, testing::Pointwise(testing::FloatNear(1e-6F), mean));
    }
  }
}

TEST(Sliding, APictureWithOneWindowIsItsOwnCentreViewOnAnyCanvas) {
  for (const char* name : {"like resnet", "like alexnet", "like cifar-local", "odd branches"}) {
    const model::Graph graph = case_named(name).graph;
    const Shape input = graph.input_shape();
    const auto backend = backend::reference::make_backend({.fold = true, .channel_multiple = 8});
    SlidingEngine engine(*backend, graph, grey, varied_weights(graph));
    const Noise whole(input.height, input.width);
    const Noise small(input.height - 4, input.width - 7);
    std::vector<Sample> samples{whole.sample(), whole.sample(true), small.sample(true)};
    std::vector<float> slid(samples.size() * graph.classes());
    engine.predict(samples, Windows::all, slid);
    samples.back().top = -2;
    samples.back().left = -3;
    EXPECT_THAT(slid, testing::Pointwise(testing::FloatNear(1e-5F),
                                         predict(graph, varied_weights(graph), samples)))
        << name;
  }
}

// A strided convolution rounds an odd side up, and a pool rounds it down.
TEST(Sliding, APictureGrowsUntilItsBranchesMeet) {
  model::Graph graph = model::start_graph("two roundings", 16, 16);
  graph.append("conv", model::Convolution{3, 3, 2, 1});
  graph.append("pool", model::Pool{model::PoolKind::average}, {0});
  graph.append("sum", model::Add{}, {1, 2});
  graph.append("fc", model::FullyConnected{3});
  const auto backend = backend::reference::make_backend();
  SlidingEngine engine(*backend, graph, grey, varied_weights(graph));
  const Noise odd(17, 21);
  std::vector<uint8_t> padded;
  for (int pixel = 0; pixel < 18 * 22; ++pixel) {
    for (int c = 0; c < 3; ++c) {
      const bool inside = pixel / 22 < 17 && pixel % 22 < 21;
      padded.push_back(inside ? odd.sample().pixels[(pixel / 22 * 21 + pixel % 22) * 3 + c]
                              : static_cast<uint8_t>(grey.mean[c]));
    }
  }
  std::vector<float> both(6);
  engine.predict(std::vector{odd.sample(), {.pixels = padded.data(), .width = 22, .height = 18}},
                 Windows::all, both);
  for (int c = 0; c < 3; ++c) EXPECT_NEAR(both[c], both[3 + c], 1e-6);
}

TEST(Sliding, HundredsOfSizesShareAFewCanvasesThatFitClosely) {
  std::set<std::pair<int, int>> canvases;
  for (int length = 256; length <= 1024; ++length) {
    for (const Shape picture : {Shape{256, length}, Shape{length, 256}}) {
      const Shape canvas = canvas_for(picture);
      ASSERT_TRUE(canvas.height >= picture.height && canvas.width >= picture.width);
      ASSERT_LE(canvas.pixels() * 4, picture.pixels() * 5);
      canvases.emplace(canvas.height, canvas.width);
    }
  }
  EXPECT_LE(canvases.size(), 17);
  EXPECT_LE(canvas_for({384, 512}).width, 515);
}

}  // namespace
}  // namespace rectifier::plan
