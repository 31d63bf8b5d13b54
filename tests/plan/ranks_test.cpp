#include <gtest/gtest.h>

#include "backend/reference/reference.h"
#include "model/network.h"
#include "plan/placement.h"
#include "plan/trial.h"
#include "support/random_graph.h"
#include "support/spread_trial.h"

namespace rectifier::plan {
namespace {

// Weights and their gradients are f32 in the reference too.
constexpr double rounding = 2e-6;

std::unique_ptr<backend::Backend> reference(ThreadPool& /*pool*/) {
  return backend::reference::make_backend();
}

TEST(Ranks, MakeOneRanksUpdateUnderEveryScheme) {
  test::expect_every_scheme_agrees(reference, test::like_alexnet_in_parts(), {1, 2, 3, 4},
                                   rounding);
}

TEST(Ranks, ClipByTheWholeNormAndTakeTurnsInMicroBatches) {
  Case test = test::like_alexnet_in_parts();
  test.options.clip = 0.05F;
  test.options.optimiser = Optimiser::nesterov;
  test.options.averaging = 0.9F;
  test.options.label_smoothing = 0.1F;
  test::expect_every_scheme_agrees(reference, test, {2, 4}, rounding);
  test.options.micro_batch = 1;
  test::expect_every_scheme_agrees(reference, test, {3}, rounding);
}

TEST(Ranks, KeepGroupsOfBatchNormalisationWhole) {
  for (const char* name : {"like resnet", "odd branches", "like resnet, partly frozen"}) {
    test::expect_every_scheme_agrees(reference, case_named(name), {2, 4}, 10 * rounding);
  }
}

TEST(Ranks, AgreeOnRandomNetworks) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Case test{test::random_graph(seed),
              {.training = true, .batch = 9, .micro_batch = seed % 3 == 0 ? 3 : 0, .norm_group = 3},
              9 - seed % 2};
    for (int index = 0; index < seed % 4; ++index) {
      if (index + 2 < std::ssize(test.graph.parameters))
        test.graph.parameters[index].rate_factor = 0;
    }
    if (seed % 4 != 0 && least_images(test.graph, test.options) > 1)
      continue;  // half a norm frozen
    test::expect_every_scheme_agrees(reference, test, {2 + seed % 3}, 100 * rounding);
  }
}

TEST(Ranks, SendWhatThePlannerExpects) {
  const auto cases = test::like_alexnet_in_parts();
  test::SpreadOutcome alone;
  test::run_rank(reference, cases, alone);
  for (const Scheme scheme : {Scheme::data, Scheme::hybrid, Scheme::he, Scheme::towers}) {
    Options options = cases.options;
    options.scheme = scheme;
    const int64_t sent =
        test::expect_one_ranks_result(reference, cases, alone, scheme, 2, rounding);
    const int64_t expected = bytes_per_step(cases.graph, options, 2, sizeof(double));
    // Summed gradients are padded to 256 bytes, and the reference's logits are wider.
    EXPECT_GE(sent, expected);
    EXPECT_LE(sent, expected + 2 * 256 * std::ssize(cases.graph.parameters));
  }
}

/// 1000 classes at 224 pixels.
model::Graph alexnet() { return model::load_network("alexnet", {.classes = 1000}).graph; }

TEST(Placement, MovesTheBytesThatTheLayersSizesGive) {
  const model::Graph graph = alexnet();
  const auto bytes = [&](Scheme scheme) {
    return bytes_per_step(graph, {.training = true, .batch = 128, .scheme = scheme}, 2, 2);
  };
  constexpr int64_t convolutions = 2'334'080;
  constexpr int64_t last_bias = 1000;
  // Each of two ranks sends each gradient once; each map goes across and its gradient comes back.
  EXPECT_EQ(bytes(Scheme::data), int64_t{60'965'224} * 4 * 2);
  EXPECT_EQ(bytes(Scheme::hybrid), (convolutions + last_bias) * 4 * 2 +
                                       128 * (9216 + 4096 + 4096) * 2 * 2 + 64 * 1000 * (4 + 2));
  EXPECT_EQ(bytes(Scheme::he),
            (convolutions + last_bias) * 4 * 2 + 64 * 9216 * 2 * 2 + 64 * 1000 * (4 + 2));
  constexpr int64_t lrn_edges = 4 * (55 * 55 + 27 * 27);
  EXPECT_EQ(bytes(Scheme::towers),
            last_bias * 4 * 2 + 64 * 1000 * (4 + 2) +
                128 * (lrn_edges + 13 * 13 * 256 + 9216 + 4096 + 4096) * 2 * 2);
}

TEST(Placement, GivesEachTowerHalfOfTheWeights) {
  const model::Graph graph = alexnet();
  const auto held = [&](int rank) {
    return part_of(graph, {.training = true, .batch = 8, .scheme = Scheme::towers}, rank, 2)
        .graph.parameter_count();
  };
  EXPECT_EQ(held(0) + held(1), 60'965'224 + 1000);
  EXPECT_EQ(held(0) - held(1), (504 - 496) * 4096);
}

}  // namespace
}  // namespace rectifier::plan
