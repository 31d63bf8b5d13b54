#pragma once

#include <cstdint>
#include <vector>

#include "base/sample.h"
#include "model/graph.h"
#include "model/preprocessing.h"
#include "model/values.h"

// Seeded inputs that reach every branch of a kernel, for checks.
namespace rectifier::plan {

/// He-scaled weights, small biases, and slopes that are positive, zero and negative.
model::ValueSource varied_weights(const model::Graph& graph, uint64_t seed = 0);

/// A mean for each channel or, for inputs of an odd height, a mean image.
model::Normalisation varied_normalisation(const model::Graph& graph);

/// Labelled noise: plain crops, crops over the edge, shrunk and enlarged ones, with flips and
/// colour shifts. With `mixed`, most have a second label.
class VariedSamples {
 public:
  VariedSamples(const model::Graph& graph, int count, uint64_t seed = 0, bool mixed = false);
  VariedSamples(const VariedSamples&) = delete;
  VariedSamples& operator=(const VariedSamples&) = delete;

  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<std::vector<uint8_t>> images_;
  std::vector<Sample> samples_;
};

}  // namespace rectifier::plan
