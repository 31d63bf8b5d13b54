#include "plan/synthetic.h"

#include <array>
#include <cmath>
#include <utility>

#include "base/random.h"

namespace rectifier::plan {
namespace {

constexpr int margin = 5;  // of an image or a mean image around the network's input

}  // namespace

model::ValueSource varied_weights(const model::Graph& graph, uint64_t seed) {
  return [parameters = graph.parameters, seed](int index) {
    const model::Parameter& parameter = parameters[index];
    const auto& sizes = parameter.dimensions;
    const int64_t fan_in = sizes.size() < 4
                               ? sizes.back()
                               : sizes[sizes.size() - 3] * sizes[sizes.size() - 2] * sizes.back();
    const bool variance = parameter.name.ends_with("running_var");
    const float centre = variance || parameter.role == model::Role::scale ? 1 : 0;
    const float bound = parameter.role == model::Role::weights
                            ? std::sqrt(5.0F / static_cast<float>(fan_in))
                            : 0.3F;
    constexpr std::array slopes{0.25F, -0.5F, 0.0F, 0.6F, -0.01F};
    RandomStream random(seed, Purpose::synthetic, index);
    std::vector<float> values(parameter.elements());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = parameter.role == model::Role::slopes
                      ? slopes.at((i + index) % slopes.size())
                      : centre + (2 * random.uniform() - 1) * bound;
    }
    return model::Values::own(std::move(values));
  };
}

model::Normalisation varied_normalisation(const model::Graph& graph) {
  const Shape input = graph.input_shape();
  model::Normalisation normalisation{.scale = {1 / 60.0F, 1 / 70.0F, 1 / 80.0F}};
  if (input.height % 2 == 1) {
    normalisation.mean_height = input.height + margin;
    normalisation.mean_width = input.width + margin;
  }
  normalisation.mean.resize(size_t{3} * normalisation.mean_height * normalisation.mean_width);
  RandomStream random(0, Purpose::synthetic, 0, 1);
  for (float& value : normalisation.mean) value = 110 + 30 * random.uniform();
  return normalisation;
}

VariedSamples::VariedSamples(const model::Graph& graph, int count, uint64_t seed, bool mixed) {
  constexpr std::array steps{1.0F, 1.0F, 1.9F, 0.7F};
  const Shape input = graph.input_shape();
  for (int index = 0; index < count; ++index) {
    RandomStream random(seed, Purpose::synthetic, index, 2);
    const auto below = [&](int bound) { return static_cast<int>(random.below(bound)); };
    const float step = steps.at(index % 4);
    const float shift = index % 4 == 1 ? -3 : step - 1;
    Sample sample{.width = static_cast<int>(static_cast<float>(input.width) * step) + margin,
                  .height = static_cast<int>(static_cast<float>(input.height) * step) + margin,
                  .left = static_cast<float>(below(2 * margin)) + shift,
                  .top = static_cast<float>(below(margin)) + shift,
                  .step_x = step,
                  .step_y = step == 1 ? step : step * 0.95F,
                  .mean_left = below(margin + 1),
                  .mean_top = below(margin + 1),
                  .colour = {5 * random.normal(), 5 * random.normal(), 5 * random.normal()},
                  .flip = (index + index / 4 + seed) % 2 == 1,
                  .label = below(graph.classes()),
                  .draw = seed << 32 | static_cast<uint64_t>(index)};
    auto& pixels = images_.emplace_back(size_t{3} * sample.width * sample.height);
    for (uint8_t& value : pixels) value = static_cast<uint8_t>(random.bits());
    sample.pixels = pixels.data();
    if (mixed && index % 3 != 2) {
      sample.mixed_label = below(graph.classes());
      sample.mixed_share = random.uniform() / 2;
    }
    samples_.push_back(sample);
  }
}

}  // namespace rectifier::plan
