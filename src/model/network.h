#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/graph.h"
#include "model/initialisation.h"
#include "model/layers.h"

// Networks as TOML: the presets, users' files, and the form that model files hold.
namespace rectifier::model {

struct Size {
  int height = 0;
  int width = 0;

  bool operator==(const Size&) const = default;
};

/// Reads "224", or "96x128" as height x width.
Size parse_size(std::string_view text);

/// Reads relu, leaky-relu, prelu, prelu-shared, tanh, sigmoid or none.
Activation parse_activation(std::string_view name);
std::string name_of(const Activation& activation);

/// The layer's `type` in TOML: "conv", "max-pool", "prelu"...
std::string type_name(const Layer& layer);

/// Changes to a network. What is not set stays as the network has it.
struct Overrides {
  std::optional<Activation> activation;  ///< replaces every activation
  std::optional<Initialisation> init;    ///< for all but a whitening layer; biases then start at 0
  std::optional<Size> size;
  double width = 1;  ///< multiplies hidden channels and units, keeping groups whole
  std::optional<int> classes;
  std::optional<bool> rescale_dropout;  ///< see Dropout::rescale
};

struct Network {
  Graph graph;
  std::string description;
  /// What pictures are fitted to before the input is cropped from them. It follows the size.
  Size frame;
};

/// In order of name.
std::vector<std::string> preset_names();

/// Builds a preset, or the TOML file at a path. An unknown name is refused with the nearest.
Network load_network(const std::string& name_or_path, const Overrides& overrides = {});

/// Builds TOML text. `origin` is what messages call it, and its stem names a nameless network.
Network parse_network(std::string_view toml, const std::string& origin,
                      const Overrides& overrides = {});

/// TOML that spells out every setting, so that parse_network gives the same graph in any release.
/// To change a stored model's classes or size, parse this with overrides.
std::string to_toml(const Graph& graph);

/// The same network for an input of another size, with the same nodes and parameters in the same
/// order. Only a locally connected layer, or a fully connected one that reads a map, changes its
/// parameters' dimensions. Refuses a size that is too small.
Graph resized(const Graph& graph, Size size);

}  // namespace rectifier::model
