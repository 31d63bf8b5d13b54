#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/cpu.h"
#include "backend/cpu/panels.h"
#include "backend/reference/reference.h"
#include "base/random.h"
#include "model/initialisation.h"
#include "model/network.h"
#include "plan/sliding.h"

// The kernels of dense testing.
namespace rectifier::backend::cpu {
namespace {

/// Whole numbers, with 127 as the largest of each row, so that int8 holds them exactly.
std::vector<float> whole_rows(int rows, int depth, RandomStream& random) {
  std::vector<float> values(static_cast<size_t>(rows) * depth);
  for (float& value : values) value = static_cast<float>(random.below(255)) - 127;
  for (size_t start = 0; start < values.size(); start += depth)
    values[start + random.below(depth)] = random.below(2) == 0 ? 127 : -127;
  return values;
}

TEST(Bytes, MultiplyWholeNumbersExactly) {
  const auto bytes = byte_routines(best_isa());
  if (!bytes) GTEST_SKIP() << "This processor lacks AVX-512 with VNNI.";
  RandomStream random(1, Purpose::synthetic, 0);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
  for (int round = 0; round < 60; ++round) {
    const int rows = up_to(14);
    const int columns = up_to(bytes->slab);
    const int depth = round < 8 ? block_depth(4) - round : up_to(block_depth(4));
    const std::vector<float> left = whole_rows(rows, depth, random);
    const std::vector<float> right = whole_rows(columns, depth, random);
    const Panels lefts = Panels::of_rows(*bytes, rows, depth);
    const Panels rights = Panels::of_columns(*bytes, columns, depth);
    std::vector memory(lefts.floats() + rights.floats(), std::numeric_limits<float>::quiet_NaN());
    const Panel packed_left = lefts.at(memory.data(), 0);
    const Panel packed_right = rights.at(&memory[lefts.floats()], 0);
    bytes->pack_rows({left.data(), depth}, rows, depth, packed_left);
    bytes->pack_transposed({right.data(), depth}, columns, depth, packed_right);
    std::vector<float> out(static_cast<size_t>(rows) * max_slab);
    Prefetcher idle;
    bytes->multiply(packed_left, rows, packed_right, columns, depth, out.data(), max_slab, false,
                    idle);
    for (int i = 0; i < rows * columns; ++i) {
      double sum = 0;
      for (int k = 0; k < depth; ++k)
        sum += left[i / columns * depth + k] * right[i % columns * depth + k];
      ASSERT_EQ(out[i / columns * max_slab + i % columns], sum) << "round " << round;
    }
  }
}

struct Pictures {
  explicit Pictures(const std::vector<std::pair<int, int>>& sizes) {
    RandomStream random(2, Purpose::synthetic, 0);
    for (const auto& [height, width] : sizes) {
      auto& own = pixels.emplace_back(size_t{3} * height * width);
      for (uint8_t& value : own) value = static_cast<uint8_t>(random.bits());
      samples.push_back({.pixels = own.data(), .width = width, .height = height});
    }
  }

  std::vector<std::vector<uint8_t>> pixels;
  std::vector<Sample> samples;
};

/// The windows are 6 x 6, and `pool` comes between them and a layer of `units`.
model::Graph network(const std::string& pool, int units, int channels = 19) {
  const std::string layers =
      "{ type = 'conv', channels = " + std::to_string(channels) + ", kernel = 3 }," + pool +
      "{ type = 'fc', units = " + std::to_string(units) + " }, { type = 'classifier' }";
  return model::parse_network(
             "size = 8\nclasses = 7\nactivation = 'prelu'\nlayers = [" + layers + "]", "windows",
             {.init = model::Initialisation{}})
      .graph;
}

std::vector<float> slide(Backend& device, const model::Graph& graph,
                         std::span<const Sample> samples, const model::ValueSource& weights) {
  plan::SlidingEngine engine(device, graph,
                             {.mean = {128, 128, 128}, .scale = {0.01F, 0.01F, 0.01F}}, weights);
  std::vector<float> probabilities(samples.size() * graph.classes());
  engine.predict(samples, plan::Windows::all, probabilities);
  return probabilities;
}

double largest_log_ratio(const std::vector<float>& actual, const std::vector<float>& expected) {
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i)
    largest = std::max<double>(std::abs(std::log(actual[i] / expected[i])), largest);
  return std::ranges::all_of(actual, [](float p) { return p > 0; }) ? largest : HUGE_VAL;
}

class Windows : public testing::Test {
 protected:
  ThreadPool pool{2};
  std::unique_ptr<Backend> reference = reference::make_backend();
  std::unique_ptr<Backend> mixed = make_backend(Precision::mixed, pool, {});
};

TEST_F(Windows, ArePooledWhereTheyLie) {
  const Pictures pictures({{8, 8}, {9, 13}, {12, 10}});
  const auto exact = make_backend(Precision::fp32, pool, {});
  for (const char* layer :
       {"", "{ type = 'spp', levels = [4, 3, 2, 1] },", "{ type = 'spp', levels = [1, 8, 4] },",
        "{ type = 'global-avg-pool' },"}) {
    const model::Graph graph = network(layer, 11, 83);
    const model::ValueSource weights = model::initial_values(graph, 1, pool);
    EXPECT_LT(largest_log_ratio(slide(*exact, graph, pictures.samples, weights),
                                slide(*reference, graph, pictures.samples, weights)),
              1e-4)
        << layer;
  }
}

// In noise, windows are as unlike as they can be, which is int8's worst case. A picture with one
// window has no differences, and so shows the error of mixed precision without int8.
TEST_F(Windows, InInt8HaveAtMostOneAndAHalfTimesALoneWindowsError) {
  const Pictures one(std::vector(6, std::pair(8, 8)));
  const Pictures several({{8, 9}, {9, 9}, {8, 10}, {9, 11}, {12, 10}, {13, 13}});
  for (const char* layer : {"", "{ type = 'spp', levels = [4, 2, 1] },"}) {
    const model::Graph graph = network(layer, 270);
    const model::ValueSource weights = model::initial_values(graph, 1, pool);
    const auto error = [&](const Pictures& pictures) {
      return largest_log_ratio(slide(*mixed, graph, pictures.samples, weights),
                               slide(*reference, graph, pictures.samples, weights));
    };
    const double plain = error(one);
    EXPECT_LT(plain, 0.03) << layer;
    EXPECT_LT(error(several), 1.5 * plain) << layer;
  }
}

// One channel is 16 times as large and its weights as much smaller. That is the same function, but
// it leaves the other numbers of a block 4 of int8's 8 bits.
TEST_F(Windows, StayCloseWhereChannelsDifferInScale) {
  const model::Graph graph = network("", 270);
  const model::ValueSource even = model::initial_values(graph, 1, pool);
  const auto uneven = [&](int index) {
    const model::Values given = even(index);
    std::vector values(given.numbers.begin(), given.numbers.end());
    const std::string& name = graph.parameters[index].name;
    for (size_t i = 0; i < values.size(); ++i) {
      if (name == "conv1.weight" && i < 27) values[i] *= 16;
      if (name == "fc1.weight" && i / 36 % 19 == 0) values[i] /= 16;
    }
    return model::Values::own(values);
  };
  const Pictures pictures({{9, 11}, {12, 10}, {13, 13}});
  EXPECT_LT(largest_log_ratio(slide(*mixed, graph, pictures.samples, uneven),
                              slide(*reference, graph, pictures.samples, even)),
            0.03);
}

// The third picture has more windows than one pass takes.
TEST_F(Windows, OfOtherPicturesChangeNoBit) {
  const Pictures pictures({{20, 30}, {9, 11}, {40, 41}, {28, 28}, {9, 11}});
  const model::Graph graph = network("", 270);
  const model::ValueSource weights = model::initial_values(graph, 1, pool);
  std::vector<float> apart;
  for (const Sample& sample : pictures.samples)
    std::ranges::copy(slide(*mixed, graph, {&sample, 1}, weights), std::back_inserter(apart));
  const std::vector<float> together = slide(*mixed, graph, pictures.samples, weights);
  EXPECT_EQ(together, apart);
  const auto exact = make_backend(Precision::fp32, pool, {});
  EXPECT_LT(largest_log_ratio(together, slide(*exact, graph, pictures.samples, weights)), 0.03);
}

TEST_F(Windows, PassANanWeightOn) {
  const model::Graph graph = network("", 270);
  const model::ValueSource good = model::initial_values(graph, 1, pool);
  for (const char* name : {"conv1.weight", "fc1.weight"}) {
    const auto spoiled = [&](int index) {
      const model::Values given = good(index);
      std::vector values(given.numbers.begin(), given.numbers.end());
      if (graph.parameters[index].name == name) values[5] = std::numeric_limits<float>::quiet_NaN();
      return model::Values::own(values);
    };
    EXPECT_TRUE(std::isnan(slide(*mixed, graph, Pictures({{9, 11}}).samples, spoiled)[0])) << name;
  }
}

}  // namespace
}  // namespace rectifier::backend::cpu
