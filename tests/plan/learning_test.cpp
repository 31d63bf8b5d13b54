// The optimisers, frozen layers and batch normalisation's statistics, against hand calculations.
#include <gmock/gmock.h>

#include <cmath>

#include "plan/kernel_check.h"
#include "plan/trial.h"

namespace rectifier::plan {
namespace {

const model::Activation relu{model::ActivationKind::relu};

/// Steps three times, and checks the first weights against `rule(step, rate, g, w, v, s)`.
template <class Rule>
void expect_rule(Options options, Rule rule) {
  options.training = true;
  options.batch = 2;
  Trial trial(small_graph(relu), options, 2);
  std::vector<double> w = numbers(trial->weights(0));
  std::vector<double> v(w.size());
  std::vector<double> s(w.size());
  for (int step = 0; step < 3; ++step) {
    const float rate = 0.1F / static_cast<float>(step + 1);
    trial.step(rate, step);
    const std::vector<double> g = numbers(trial->gradients(0));
    for (size_t i = 0; i < w.size(); ++i) rule(step + 1, rate, g[i], w[i], v[i], s[i]);
    EXPECT_LT(relative_error(numbers(trial->weights(0)), w), 1e-5) << "step " << step;
  }
}

TEST(Learning, NesterovIsPyTorchs) {
  expect_rule({.weight_decay = 0.1F, .optimiser = Optimiser::nesterov},
              [](int /*t*/, double rate, double g, double& w, double& buffer, double& /*s*/) {
                g += 0.1 * w;
                buffer = 0.9 * buffer + g;
                w -= rate * (g + 0.9 * buffer);
              });
}

TEST(Learning, AdamWIsLoshchilovAndHutters) {
  expect_rule({.weight_decay = 0.1F, .optimiser = Optimiser::adamw},
              [](int t, double rate, double g, double& w, double& m, double& v) {
                w *= 1 - rate * 0.1;
                m = 0.9 * m + 0.1 * g;
                v = 0.999 * v + 0.001 * g * g;
                w -= rate * m / (1 - std::pow(0.9, t)) /
                     (std::sqrt(v / (1 - std::pow(0.999, t))) + 1e-8);
              });
}

TEST(Learning, ClippingShortensOnlyAGradientThatIsTooLong) {
  const model::Graph graph = small_graph(relu);
  const auto step_length = [&](float clip) {
    Trial trial(graph, {.training = true, .batch = 2, .clip = clip}, 2);
    trial.step(1);
    double squares = 0;
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      for (const double v : numbers(trial->values(Slot::velocity, index))) squares += v * v;
    }
    return std::sqrt(squares);
  };
  ASSERT_GT(step_length(0), 0.1);
  EXPECT_NEAR(step_length(0.1F), 0.1, 1e-6);
  EXPECT_NEAR(step_length(1000), step_length(0), 1e-6);
}

TEST(Learning, PredictionsUseTheAverageOfTheWeights) {
  const model::Graph graph = small_graph(model::BatchNorm{});
  Trial trial(graph, {.training = true, .batch = 2, .averaging = 0.75F}, 2);
  std::vector<double> average = numbers(trial->weights(0));
  for (const int step : {100, 101}) {
    trial.step(0.5F, step);
    const std::vector<double> weights = numbers(trial->weights(0));
    for (size_t i = 0; i < average.size(); ++i) average[i] += (weights[i] - average[i]) / 4;
  }
  EXPECT_LT(relative_error(numbers(trial->predicting_weights(0)), average), 1e-6);

  const auto backend = backend::reference::make_backend();
  Engine saved(*backend, graph, varied_normalisation(graph), {});
  saved.load_weights([&](int index) { return trial->predicting_weights(index); });
  const VariedSamples images(graph, 1);
  std::vector<float> during(3);
  std::vector<float> after(3);
  trial->predict(images.samples(), during);
  saved.predict(images.samples(), after);
  EXPECT_THAT(during, testing::Pointwise(testing::FloatNear(1e-6F), after));
}

TEST(Learning, RunningStatisticsMoveTowardsTheGroupsMeanAndUnbiasedVariance) {
  model::Graph graph = model::start_graph("norm", 1, 1);
  graph.append("norm", model::BatchNorm{.momentum = 0.25F});
  graph.append("fc", model::FullyConnected{2});
  const std::vector<uint8_t> pixels{10, 0, 0, 20, 0, 0, 100, 0, 0, 160, 0, 0};
  std::vector<Sample> samples;
  for (size_t i = 0; i < 4; ++i)
    samples.push_back({.pixels = &pixels[3 * i], .width = 1, .height = 1, .label = 0});
  for (const int micro_batch : {1, 4}) {
    const auto backend = backend::reference::make_backend();
    Engine engine(*backend, graph, {},
                  {.training = true, .batch = 4, .micro_batch = micro_batch, .norm_group = 2});
    engine.load_weights([&](int index) {
      return model::Values::own(std::vector<float>(graph.parameters[index].elements(), 1));
    });
    engine.train(samples, 0, 0);
    EXPECT_FLOAT_EQ(engine.weights(2).numbers[0], 0.75F + 0.25F * (15 + 130) / 2);
    EXPECT_FLOAT_EQ(engine.weights(3).numbers[0], 0.75F + 0.25F * (50 + 1800) / 2);
  }
}

TEST(Learning, FrozenLayersKeepTheirWeightsAndGetNoBackwardWork) {
  const Case test = case_named("like resnet, partly frozen");
  Trial trial(test.graph, test.options, 2);
  trial.step(0.1F);
  std::vector<std::string> frozen;
  for (const model::Node& node : test.graph.nodes) {
    for (const int index : node.parameters) {
      const bool same =
          numbers(trial->weights(index)) == numbers(varied_weights(test.graph)(index));
      EXPECT_EQ(same, test.graph.parameters[index].rate_factor == 0) << node.name;
    }
    if (frozen.size() < 12) frozen.push_back(node.name);
  }
  for (const StepSummary& step : trial->summary().steps) {
    if (std::ranges::count(frozen, step.layer) == 0) continue;
    EXPECT_THAT(step.operations, testing::Not(testing::ContainsRegex("gradient|backward|norm")));
  }
}

TEST(Learning, FoldingNormsAwayChangesNoPrediction) {
  for (const char* name : {"like resnet", "odd branches"}) {
    const model::Graph graph = case_named(name).graph;
    const auto backend = backend::reference::make_backend();
    const auto predict = [&](bool fuse) {
      Engine engine(*backend, graph, varied_normalisation(graph), {.batch = 2, .fuse = fuse});
      engine.load_weights(varied_weights(graph));
      std::vector<float> results(2 * (graph.classes() + graph.features()));
      engine.predict(VariedSamples(graph, 2).samples(),
                     std::span(results).first(2 * graph.classes()),
                     std::span(results).last(2 * graph.features()));
      return results;
    };
    EXPECT_THAT(predict(true), testing::Pointwise(testing::FloatNear(1e-5F), predict(false)));
  }
}

}  // namespace
}  // namespace rectifier::plan
