#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/initialisation.h"
#include "model/layers.h"
#include "model/network.h"
#include "model/toml_table.h"

// What a network's TOML says, before sizes and overrides make a graph of it.
namespace rectifier::model {

/// How a layer's parameters start and learn.
struct Learning {
  Initialisation init;
  float bias = 0;
  float rate_factor = 1;
  std::optional<float> bias_rate_factor;  ///< otherwise rate_factor
  std::optional<float> decay;
  std::optional<float> bias_decay;  ///< otherwise decay

  // Batch normalisation's.
  float scale = 1;
  std::optional<float> scale_rate_factor;  ///< otherwise rate_factor
  std::optional<float> scale_decay;        ///< otherwise decay
  std::optional<bool> frozen_statistics;   ///< otherwise true where rate_factor is 0
};

struct DescribedLayer {
  std::string name;
  Layer layer;
  Learning learning;
  std::vector<int> inputs;  ///< as nodes are numbered: 0 is the input, 1 the first layer
};

struct Description {
  std::string name;
  std::string summary;
  Size size;
  Size frame;
  /// One for each node after the input: blocks, repeats, activations and dropout are spelt out. The
  /// last is the classifier.
  std::vector<DescribedLayer> layers;
};

/// `name` serves if the table has none.
Description read_description(TomlTable table, const std::string& name);

}  // namespace rectifier::model
