#include "plan/engine.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "backend/reference/reference.h"
#include "base/random.h"
#include "plan/kernel_check.h"
#include "plan/synthetic.h"
#include "plan/trial.h"
#include "support/conformance.h"
#include "support/refusal.h"

namespace rectifier::plan {
namespace {

std::vector<Case> training_cases() {
  std::vector<Case> cases = conformance_cases();
  std::erase_if(cases, [](const Case& test) { return !test.options.training; });
  cases.resize(8);  // each network once
  for (const char* name : {"like resnet", "odd branches", "like resnet, partly frozen"}) {
    cases.push_back(case_named(name));
    cases.back().options.norm_group = 2;
  }
  return cases;
}

TEST(Reference, GradientsAgreeWithFiniteDifferences) {
  for (Case test : training_cases()) {
    test.options.fuse = false;
    Trial trial(test.graph, test.options, test.options.norm_group == 2 ? 3 : 1);
    const model::ValueSource start = without_zero_slopes(test.graph, 0.1F);
    trial->load_weights(start);
    trial.step();
    std::vector<std::vector<double>> gradients;
    gradients.reserve(test.graph.parameters.size());
    for (int index = 0; index < std::ssize(test.graph.parameters); ++index) {
      gradients.push_back(trial->has(Slot::velocity, index) ? numbers(trial->gradients(index))
                                                            : std::vector<double>());
    }
    for (int index = 0; index < std::ssize(gradients); ++index) {
      if (gradients[index].empty()) continue;
      // One random direction tests every element at once. The step is too short to cross a kink.
      double predicted = 0;
      double size = 0;
      double measured = 0;
      for (const float sign : {1.0F, -1.0F}) {
        RandomStream random(3, Purpose::synthetic, index);
        const std::vector<double> before = numbers(start(index));
        std::vector<float> moved(before.size());
        for (size_t i = 0; i < moved.size(); ++i) {
          moved[i] = static_cast<float>(before[i]) + sign * 5e-8F * random.normal();
          const double term = sign * (moved[i] - before[i]) * gradients[index][i];
          predicted += term;
          size += term * term;
        }
        trial->load_weights(
            [&](int other) { return other == index ? model::Values::own(moved) : start(other); });
        measured += sign * trial.step();
      }
      EXPECT_NEAR(measured, predicted, 1e-4 * std::sqrt(size) + 1e-14)
          << test.graph.name << " " << test.graph.parameters[index].name;
    }
  }
}

TEST(Planner, FusionFoldingAndMicroBatchesChangeNoGradient) {
  for (const Case& test : training_cases()) {
    Options plain = test.options;
    plain.fuse = false;
    Options split = test.options;
    split.micro_batch = 2;
    Trial expected(test.graph, plain, 3);
    Trial folded(test.graph, test.options, 3, {.fold = true, .channel_multiple = 8});
    Trial in_parts(test.graph, split, 3, {.channel_multiple = 4});
    for (Trial* trial : {&expected, &folded, &in_parts}) {
      (*trial)->load_weights(without_zero_slopes(test.graph, 1e-30F));
    }
    const double loss = expected.step(0.1F);
    for (Trial* trial : {&folded, &in_parts}) {
      // Frozen norms are folded into f32 weights.
      EXPECT_NEAR(trial->step(0.1F), loss, test.graph.name.ends_with("frozen") ? 1e-6 : 1e-9);
      for (int index = 0; index < std::ssize(test.graph.parameters); ++index) {
        SCOPED_TRACE(test.graph.name + " " + test.graph.parameters[index].name);
        if (test.graph.parameters[index].rate_factor == 0) continue;
        EXPECT_LT(relative_error(numbers((*trial)->gradients(index)),
                                 numbers(expected->gradients(index))),
                  1e-6);
        EXPECT_LT(
            relative_error(numbers((*trial)->weights(index)), numbers(expected->weights(index))),
            1e-6);
      }
    }
  }
}

TEST(Engine, TheUpdateIsThePapersWithTheRateInsideTheVelocityAndNoDecayOnSlopes) {
  const model::Graph graph = small_graph(model::Activation{model::ActivationKind::prelu, 0.25F});
  Trial trial(graph, {.training = true, .batch = 2, .weight_decay = 0.1F}, 2);
  for (const float rate : {0.1F, 0.01F}) {
    std::vector<std::vector<double>> weights;
    std::vector<std::vector<double>> velocities;
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      weights.push_back(numbers(trial->weights(index)));
      velocities.push_back(numbers(trial->values(Slot::velocity, index)));
    }
    trial.step(rate);
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      const double decay = graph.parameters[index].role == model::Role::slopes ? 0 : 0.1;
      const std::vector<double> gradient = numbers(trial->gradients(index));
      std::vector<double>& w = weights[index];
      for (size_t i = 0; i < w.size(); ++i) {
        w[i] += 0.9 * velocities[index][i] - decay * rate * w[i] - rate * gradient[i];
      }
      EXPECT_LT(relative_error(numbers(trial->weights(index)), w), 1e-6);
    }
  }
}

TEST(Engine, ThePapersDropoutIsHalvedInInference) {
  const auto logit_gap = [](const model::Dropout& dropout) {
    const model::Graph graph = small_graph(dropout);
    const auto backend = backend::reference::make_backend();
    Engine engine(*backend, graph, varied_normalisation(graph), {});
    engine.load_weights([&](int index) {
      return index == 3 ? model::Values::own({0, 0, 0}) : varied_weights(graph)(index);
    });
    std::vector<float> probabilities(3);
    engine.predict(VariedSamples(graph, 1).samples(), probabilities);
    return std::log(probabilities[0] / probabilities[1]);
  };
  EXPECT_NEAR(logit_gap({0.5F, false}), logit_gap({0.5F, true}) / 2, 1e-5);
}

TEST(Engine, WeightsComeBackInTheLayoutThatWentIn) {
  const Case test = training_cases()[3];
  Trial trial(test.graph, test.options, 1);
  for (int index = 0; index < std::ssize(test.graph.parameters); ++index) {
    EXPECT_EQ(numbers(trial->weights(index)), numbers(varied_weights(test.graph)(index)));
  }
}

TEST(Engine, ABatchThatDoesNotFitIsSplitEvenlyAndANetworkThatCannotIsRefused) {
  const auto backend = backend::reference::make_backend();
  const auto plan = [&](int side, int channels, int batch) {
    model::Graph graph = model::start_graph("wide", side, side);
    for (const char* name : {"a", "b", "c", "d"}) {
      graph.append(name, model::Convolution{channels, 1});
    }
    graph.append("spp", model::Spp{{1}});
    graph.append("fc", model::FullyConnected{2});
    return Engine(*backend, graph, {}, {.training = true, .batch = batch}).summary();
  };
  const PlanSummary summary = plan(256, 64, 65536);
  EXPECT_LT(summary.micro_batch, 65536);
  EXPECT_LE(summary.arena_bytes + summary.persistent_bytes, backend->memory_budget());
  EXPECT_GT(summary.arena_bytes, backend->memory_budget() / 2);
  if (backend->memory_budget() < size_t{32} << 30) {
    EXPECT_THAT(test::refusal([&] { plan(1024, 1024, 8); }), testing::HasSubstr("one image"));
  }
}

TEST(Engine, ALossThatIsNotFiniteNamesItsStep) {
  const model::Graph graph = small_graph(model::Activation{model::ActivationKind::relu});
  Trial trial(graph, {.training = true, .batch = 2}, 2);
  const VariedSamples batch(graph, 2);
  trial->train(batch.samples(), std::nanf(""), 40);
  EXPECT_EQ(trial->training_totals().first_bad_step, 0);
  trial->train(batch.samples(), 0, 41);
  trial->train(batch.samples(), 0, 42);
  EXPECT_EQ(trial->training_totals().first_bad_step, 42);
}

TEST(Conformance, TheReferencePassesItsOwnTable) {
  const auto backend = backend::reference::make_backend({.fold = true});
  for (const Case& test : conformance_cases()) {
    if (test.quick) test::expect_passed(test, compare_kernels(*backend, test));
  }
}

TEST(Conformance, NanAndASingleWrongElementFail) {
  std::vector<double> expected(100000, 1);
  std::vector<double> actual = expected;
  actual[7] = 0;
  EXPECT_EQ(relative_error(actual, expected), 1);
  actual[7] = std::nan("");
  EXPECT_FALSE((Comparison{.error = relative_error(actual, expected), .tolerance = 1e9}.passed()));
}

}  // namespace
}  // namespace rectifier::plan
