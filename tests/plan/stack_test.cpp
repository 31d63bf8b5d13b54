#include "plan/stack.h"

#include <gmock/gmock.h>

#include "plan/signal.h"
#include "plan/trial.h"

namespace rectifier::plan {
namespace {

using testing::ElementsAre;

TEST(Stack, GivesOutputsInputGradientsAndAnUpdateAsByHand) {
  model::Graph graph = model::start_graph("stack", 1, 1, 2);
  graph.append("hidden", model::FullyConnected{2});
  graph.append("act", model::Activation{model::ActivationKind::relu});
  graph.append("out", model::FullyConnected{1});
  const std::vector<std::vector<float>> start{{1, 2, -3, 1}, {0, 1}, {2, 5}, {0.5F}};
  const auto backend = backend::reference::make_backend();
  Stack stack(
      *backend, graph, [&](int index) { return model::Values::own(start[index]); },
      {.training = true, .batch = 3}, true);
  std::vector<float> outputs(2);
  stack.forward(std::vector<float>{1, 1, 0, 2}, outputs);  // hidden: 3, 0 and 4, 3
  EXPECT_THAT(outputs, ElementsAre(6.5F, 23.5F));
  std::vector<float> gradient(4);
  stack.backward(std::vector<float>{1, -1}, 0.5F, 0, gradient);
  EXPECT_THAT(gradient, ElementsAre(2, 4, 13, -9));
  EXPECT_THAT(numbers(stack.weights(2)), ElementsAre(2.5, 6.5));
}

TEST(Signal, ScalingALayerRaisesItsVarianceAndLowersItsGradients) {
  model::Graph graph = small_graph(model::Convolution{5, 2});
  graph.parameters[0].rate_factor = 0;
  const auto backend = backend::reference::make_backend();
  const VariedSamples images(graph, 3);
  // The last layer undoes the factor, so the loss's gradient is the same.
  const auto measure = [&](float factor) {
    return measure_signal(
        *backend, graph, varied_normalisation(graph),
        [&](int index) {
          const model::Values given = varied_weights(graph)(index);
          std::vector<float> values(given.numbers.begin(), given.numbers.end());
          for (float& value : values)
            value *= index == 2 || index == 3 ? factor : index == 4 ? 1 / factor : 1;
          return model::Values::own(values);
        },
        images.samples());
  };
  const std::vector<LayerSignal> plain = measure(1);
  const std::vector<LayerSignal> scaled = measure(4);
  ASSERT_EQ(plain.size(), 3);
  const std::array factors{1.0, 16.0, 1.0};
  for (size_t layer = 0; layer < 3; ++layer) {
    ASSERT_GT(plain[layer].backward, 0);
    EXPECT_NEAR(scaled[layer].forward / plain[layer].forward, factors.at(layer), 1e-4);
    EXPECT_NEAR(plain[layer].backward / scaled[layer].backward, factors.at(layer), 1e-4);
  }
}

}  // namespace
}  // namespace rectifier::plan
