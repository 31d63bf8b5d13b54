#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "backend/cuda/host_backend.h"
#include "base/random.h"
#include "support/conformance.h"

namespace rectifier::backend::cuda {
namespace {

using model::ActivationKind;

/// A convolution, a norm, an activation, perhaps a sum, and a padded pool.
plan::Case random_case(int round) {
  RandomStream random(5, Purpose::synthetic, round);
  const auto from = [&](int least, int most) {
    return least + static_cast<int>(random.below(most - least + 1));
  };
  constexpr std::array pools{std::pair{2, 2}, std::pair{3, 2}, std::pair{3, 3}, std::pair{4, 3}};
  constexpr std::array kinds{ActivationKind::relu, ActivationKind::leaky_relu,
                             ActivationKind::identity, ActivationKind::prelu};
  const auto [size, stride] = pools.at(round % pools.size());

  model::Graph graph = model::start_graph(fmt::format("round {}", round), from(5, 9), from(5, 9));
  const auto add = [&](const model::Layer& layer, std::vector<int> inputs = {}) {
    graph.append(fmt::format("layer{}", graph.nodes.size()), layer, std::move(inputs));
    return static_cast<int>(graph.nodes.size()) - 1;
  };
  const int product = add(model::Convolution{
      .channels = from(0, 4) == 0 ? 11 : 8 * from(1, 3), .kernel = 1, .biased = false});
  const int norm = add(model::BatchNorm{});
  if (from(0, 4) == 0) add(model::Add{}, {norm, product});
  add(model::Activation{kinds.at(random.below(kinds.size())), 0.1F});
  if (from(0, 7) == 0) add(model::Lrn{.size = 5, .alpha = 0.1F});
  add(model::Pool{.kind = from(0, 5) == 0 ? model::PoolKind::average : model::PoolKind::max,
                  .size = size,
                  .stride = stride,
                  .round_up = from(0, 1) == 1,
                  .pad = from(0, size - 1),
                  .counts_pad = from(0, 1) == 1});
  add(model::FullyConnected{5});

  // Some rounds have more groups than one block sums at once.
  const int batch = round % 10 == 0 ? 70 : from(2, 9);
  return {graph,
          {.training = true, .batch = batch, .norm_group = from(1, batch == 70 ? 2 : 4)},
          from(batch / 2, batch)};
}

TEST(NormsOnHost, MatchTheReferenceWithAnyGroupsPoolsAndShortBatches) {
  std::set<std::string> kernels;
  for (int round = 0; round < 80; ++round) {
    const plan::Case test = random_case(round);
    test::HostBackend host(round % 7 == 6 ? Precision::fp32 : Precision::mixed, 1 + round % 3 * 20);
    const auto comparisons = plan::compare_kernels(host, test);
    test::expect_passed(test, comparisons);
    for (const plan::Comparison& comparison : comparisons) kernels.insert(comparison.kernel);
  }
  for (const char* name : {"norm and tail, max 2/2", "norm gradient, max 2/2", "tail, max 3/3"}) {
    EXPECT_TRUE(kernels.contains(name)) << "no round reaches " << name;
  }
}

/// Runs Moments on one channel of one-pixel images, and gives the mean and the unbiased variance.
std::array<float, 2> moments_of(std::vector<float> values) {
  const auto images = static_cast<int>(values.size());
  const Program program{.tensors = {{"x", ElementType::f32, 1, true},
                                    {"moments", ElementType::f32, 2},
                                    {"mean", ElementType::f32, 1},
                                    {"variance", ElementType::f32, 1}},
                        .operations = {Moments{{.group = images, .moments = 1}, 0, 2, 3}},
                        .batch = images};
  const Job job = portable_job({program}, program.operations);
  std::array<float, 2> moments{};
  std::array<float, 2> found{};
  std::vector<std::byte> scratch(job.scratch_bytes);
  const std::array<void*, 4> addresses{values.data(), moments.data(), found.data(), &found[1]};
  const Step step{.images = images, .whole_size = images};
  job.enqueue({.step = &step}, {addresses, scratch.data()});
  return found;
}

TEST(NormsOnHost, KeepTheVarianceUnderALargeMean) {
  const auto [mean, variance] = moments_of({1e6F - 1, 1e6F, 1e6F + 1});
  EXPECT_EQ(mean, 1e6F);
  EXPECT_FLOAT_EQ(variance, 1);
}

TEST(NormsOnHost, PassOnNaN) { EXPECT_TRUE(std::isnan(moments_of({1, NAN, 2})[1])); }

}  // namespace
}  // namespace rectifier::backend::cuda
