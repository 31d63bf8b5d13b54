#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"
#include "model/layers.h"
#include "rectifier/error.h"

namespace rectifier::model {

/// The largest network that is accepted. Each is far above any published classifier's.
namespace limits {
constexpr int side = 8192;         ///< of the input, or of any map
constexpr int channels = 1 << 20;  ///< also units and classes
constexpr int kernel = 255;        ///< also a stride, a pad or an average pool
constexpr int nodes = 4096;
constexpr int spp_levels = 16;
constexpr int spp_bins = 64;                        ///< along one side
constexpr int64_t map = int64_t{1} << 30;           ///< elements, for one image
constexpr int64_t tensor = (int64_t{1} << 31) - 1;  ///< elements of one parameter
}  // namespace limits

/// Thrown when a layer's window is larger than its input, which a larger image would cure.
class MapTooSmall : public InputError {
 public:
  using InputError::InputError;
};

/// A `scale` is batch normalisation's. Its running mean and variance are `statistics`, which are
/// measured and not learned.
enum class Role : uint8_t { weights, bias, slopes, scale, statistics };

/// How a parameter's first values are drawn.
struct Distribution {
  enum class Kind : uint8_t {
    constant,
    normal,
    uniform,
    identity,  ///< a convolution's first filters pass one channel each; the others are uniform
    whitening  ///< training computes it from the images; until then it is normal
  };
  Kind kind = Kind::constant;
  float scale = 0;  ///< the value, the standard deviation, or the bound of (-scale, scale)
};

/// A learned tensor, in PyTorch's layout:
///   convolution        weights [out, in / groups, k, k]    bias [out]
///   locally connected  weights [h, w, out, in, k, k]       bias [h, w, out]
///   fully connected    weights [out, in]                   bias [out]
///   PReLU              slopes [channels] or [1]
///   batch norm         scale, bias, running mean and running variance, each [channels]
struct Parameter {
  std::string name;  ///< as in the model file: "conv1.weight"
  Role role = Role::weights;
  std::vector<int64_t> dimensions;
  Distribution start;
  float rate_factor = 1;  ///< 0 freezes it; with frozen statistics, training uses the running ones
  std::optional<float> decay;  ///< replaces the recipe's weight decay

  int64_t elements() const;
};

struct Node {
  std::string name;
  Layer layer;
  std::vector<int> inputs;      ///< earlier nodes
  Shape shape;                  ///< of the output
  std::vector<int> parameters;  ///< in the order of Parameter's table
};

/// A network with every size resolved. Nodes are in running order, and each but the last is read by
/// a later one. The first is the Input. In a classifier that is RGB, and the last is the
/// FullyConnected layer whose outputs go to the softmax.
struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<Parameter> parameters;

  Shape input_shape() const { return nodes.front().shape; }
  int classes() const { return nodes.back().shape.channels; }
  /// The length of the last hidden layer, which is the classifier's input.
  int64_t features() const { return nodes[nodes.back().inputs.front()].shape.elements(); }
  /// Without the statistics.
  int64_t parameter_count() const;
  /// For one image, forward.
  int64_t multiply_adds(const Node& node) const;
  int64_t multiply_adds() const;

  /// Adds a layer that reads `inputs`, or else the last node, with its shape and parameters (which
  /// start at zero; scales and variances at 1, slopes at the activation's). Refuses, naming the
  /// layer and its numbers, if it does not fit.
  Node& append(std::string layer_name, const Layer& layer, std::vector<int> inputs = {});
  /// Refuses a graph in which a node other than the last is read by none.
  void check_connected() const;
};

/// A graph that holds only its input.
Graph start_graph(std::string name, int height, int width, int channels = 3);

}  // namespace rectifier::model
