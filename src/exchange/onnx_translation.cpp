#include "exchange/onnx_translation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace rectifier::exchange::onnx {

const Value& Step::value(size_t input) const {
  if (!has(input)) refuse("it has too few inputs");
  const auto found = translation.values.find(node.inputs[input]);
  if (found == translation.values.end()) {
    refuse("it reads {:.200}, which is not the first output of an earlier node",
           node.inputs[input]);
  }
  return found->second;
}

const Dimensions& Step::dimensions(size_t input) const {
  return std::visit([](const auto& held) -> const Dimensions& { return held.dimensions; },
                    value(input));
}

const Tensor& Step::constant(size_t input) const {
  if (!is_constant(input)) refuse("its input {:.200} must be a constant", node.inputs[input]);
  const auto& tensor = std::get<Tensor>(value(input));
  spend(elements_of(tensor.dimensions));
  return tensor;
}

std::optional<Integers> Step::integers(const std::string& attribute, size_t input) const {
  constexpr size_t longest = 1 << 16;
  if (!has(input) && !node.attributes.contains(attribute)) return std::nullopt;
  Integers numbers =
      has(input) ? constant(input).integers() : node.attribute(attribute, Integers{});
  if (numbers.size() > longest) refuse("its {} has more than {} numbers", attribute, longest);
  return numbers;
}

size_t Step::axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) refuse("it takes position {} of {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

const Flow& Step::flow(size_t input, Flow::Pending allowed) const {
  const auto* found = std::get_if<Flow>(&value(input));
  if (found == nullptr) refuse("its input {:.200} must depend on the image", node.inputs[input]);
  if (found->pending != Flow::Pending::none && found->pending != allowed) {
    static const std::array<std::string_view, 5> names{"", "Pad", "Gather", "Transpose", "Softmax"};
    refuse("it cannot follow a {}", names[static_cast<size_t>(found->pending)]);
  }
  return *found;
}

Dimensions Step::dimensions_of(int draft_node) const {
  const Shape shape = translation.draft.node(draft_node).shape;
  return {translation.batch, shape.channels, shape.height, shape.width};
}

const Flow& Step::map(size_t input, Flow::Pending allowed) const {
  const Flow& found = flow(input, allowed);
  if (found.pending == Flow::Pending::none && found.dimensions != dimensions_of(found.node)) {
    refuse("its input is {}, which is not N x C x H x W of the layer before", found.dimensions);
  }
  return found;
}

Flow Step::add(const model::Layer& layer, const std::vector<Flow>& inputs,
               Draft::Parameters parameters) const {
  std::vector<int> nodes;
  for (const Flow& input : inputs) {
    nodes.push_back(input.node);
    if (input.node > 0) continue;
    if (input.normalisations != translation.input.steps) {
      refuse("it reads the image from before its normalisation");
    }
    translation.input.read = true;
  }
  const int added = translation.draft.add(layer, nodes, std::move(parameters),
                                          translation.keeps_names ? node.name : "");
  return {added, dimensions_of(added)};
}

Flow Step::add_elementwise(const model::Layer& layer, const std::vector<Flow>& inputs,
                           Draft::Parameters parameters) const {
  return {add(layer, inputs, std::move(parameters)).node, inputs.front().dimensions};
}

void Step::spend(int64_t numbers) const {
  translation.allowance -= numbers;
  if (numbers < 0 || translation.allowance < 0)
    refuse("it makes far more numbers than the file holds");
}

int narrowed(int64_t number) {
  return static_cast<int>(std::clamp<int64_t>(number, -1, 2 * model::limits::channels));
}

}  // namespace rectifier::exchange::onnx
