#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "exchange/draft.h"
#include "exchange/onnx_file.h"

// Import runs an ONNX graph with constants for what is known and Flows for what depends on the
// image. A refusal here gives only the reason; the caller adds the node and the file.
namespace rectifier::exchange::onnx {

/// A value that depends on the image.
struct Flow {
  int node = 0;  ///< in the draft
  /// As ONNX sees the node's output, which is in the order channel, row, column.
  Dimensions dimensions;
  int normalisations = 0;  ///< of the input, which this is if `node` is 0

  /// An operator that only certain others can follow.
  enum class Pending : uint8_t { none, pad, gather, positions_first, softmax };
  Pending pending = Pending::none;
  int pad = 0;
  Integers rows;  ///< that were gathered
  Integers columns;
};

using Value = std::variant<Tensor, Flow>;

/// (input - mean) * scale, which the graph applies before its first layer.
struct InputScaling {
  std::vector<double> mean;   ///< for each channel, or channels x height x width
  std::vector<double> scale;  ///< for each channel
  int steps = 0;
  bool read = false;  ///< a layer has taken the result
};

struct Translation {
  Draft draft;
  int64_t opset = 0;
  int64_t batch = 1;
  bool keeps_names = false;
  InputScaling input;
  int64_t allowance = 0;  ///< numbers that may yet be computed, so that a small file stays cheap
  std::map<std::string, Value> values;
};

/// One node, with what its inputs hold.
class Step {
 public:
  Step(Translation& translation, const Node& node) : translation(translation), node(node) {}

  bool has(size_t input) const { return input < node.inputs.size() && !node.inputs[input].empty(); }
  const Value& value(size_t input) const;
  bool is_constant(size_t input) const { return std::holds_alternative<Tensor>(value(input)); }
  const Dimensions& dimensions(size_t input) const;
  const Tensor& constant(size_t input) const;
  /// What old operator sets have as an attribute and new ones as an input.
  std::optional<Integers> integers(const std::string& attribute, size_t input) const;
  /// From an axis that may count from the end.
  static size_t axis(int64_t axis, size_t rank);

  /// Refuses one that has anything else pending than `allowed`.
  const Flow& flow(size_t input, Flow::Pending allowed = Flow::Pending::none) const;
  /// A flow that is N x C x H x W of its node.
  const Flow& map(size_t input, Flow::Pending allowed = Flow::Pending::none) const;
  Shape shape(const Flow& flow) const { return translation.draft.node(flow.node).shape; }
  Dimensions dimensions_of(int draft_node) const;

  /// Adds a layer that reads the flows, and gives its output as a map.
  Flow add(const model::Layer& layer, const std::vector<Flow>& inputs,
           Draft::Parameters parameters = {}) const;
  /// Likewise, for a layer that keeps the first flow's dimensions.
  Flow add_elementwise(const model::Layer& layer, const std::vector<Flow>& inputs,
                       Draft::Parameters parameters = {}) const;

  /// Call before computing that many numbers.
  void spend(int64_t numbers) const;

  Translation& translation;
  const Node& node;
};

using Operators = std::map<std::string, std::function<Value(const Step&)>>;

/// Constants, sizes and reshaping.
Operators plumbing_operators();
/// Convolutions and pools.
Operators window_operators();
/// Products, arithmetic, activations and normalisation.
Operators arithmetic_operators();

/// The forms of Gather, Concat and Transpose that read flows. See onnx_forms.h.
Flow gather_bins(const Step& step);
Flow join_levels(const Step& step);
Flow swap_positions(const Step& step);
Flow multiply_positions(const Step& step);

/// An attribute as an int, cut off at a size that every layer refuses.
int narrowed(int64_t number);

}  // namespace rectifier::exchange::onnx
