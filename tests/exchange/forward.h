#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "model/model_file.h"
#include "plan/engine.h"

namespace rectifier::test {

struct Outputs {
  std::vector<float> probabilities;
  std::vector<float> features;
};

/// Runs a model on images that have its input's size, as N x H x W x 3 bytes.
inline Outputs forward(backend::Backend& backend, const model::Model& model,
                       std::span<const uint8_t> pixels) {
  const Shape shape = model.graph.input_shape();
  const model::Normalisation& normalisation = model.preprocessing.normalisation;
  std::vector<Sample> samples;
  for (size_t start = 0; start < pixels.size(); start += shape.elements()) {
    samples.push_back({&pixels[start], shape.width, shape.height});
    if (normalisation.mean.size() == 3) continue;
    samples.back().mean_top = (normalisation.mean_height - shape.height) / 2;
    samples.back().mean_left = (normalisation.mean_width - shape.width) / 2;
  }
  plan::Engine engine(backend, model.graph, normalisation,
                      {.batch = static_cast<int>(samples.size())});
  engine.load_weights(model.weights);
  Outputs outputs{std::vector<float>(samples.size() * model.graph.classes()),
                  std::vector<float>(samples.size() * model.graph.features())};
  engine.predict(samples, outputs.probabilities, outputs.features);
  return outputs;
}

}  // namespace rectifier::test
