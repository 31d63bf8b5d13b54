#include "plan/canvas.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "base/error.h"
#include "model/chain.h"

namespace rectifier::plan {
namespace {

bool needs_training_size(const model::Node& node) {
  return std::holds_alternative<model::FullyConnected>(node.layer) ||
         std::holds_alternative<model::LocallyConnected>(node.layer) ||
         std::holds_alternative<model::Spp>(node.layer) ||
         std::holds_alternative<model::GlobalPool>(node.layer);
}

/// Lengthens one side of the network's own input, from `least` on, until the layers fit.
int fitting_side(const model::Graph& graph, int last, int Shape::* side, int least) {
  constexpr int most_growth = 256;  // past any network's stride
  Shape input = graph.input_shape();
  for (input.*side = least; input.*side <= least + most_growth; ++(input.*side)) {
    try {
      shapes_at(graph, last, input);
      return input.*side;
    } catch (const InputError&) {
      continue;
    }
  }
  refuse(
      "The layers of {} do not fit a picture with a side of {}; use --views ten, or other "
      "--scales.",
      graph.name, least);
}

Shape fitting_size(const model::Graph& graph, int last, Shape size) {
  const Shape input = graph.input_shape();
  return {fitting_side(graph, last, &Shape::height, std::max(size.height, input.height)),
          fitting_side(graph, last, &Shape::width, std::max(size.width, input.width)),
          input.channels};
}

}  // namespace

int last_shared_node(const model::Graph& graph) {
  const auto& nodes = graph.nodes;
  auto last =
      static_cast<int>(std::ranges::find_if(nodes, needs_training_size) - nodes.begin()) - 1;
  for (auto later = static_cast<int>(nodes.size()) - 1; later > last; --later) {
    last = std::min(last, std::ranges::min(nodes[later].inputs));
  }
  return last;
}

std::vector<Shape> shapes_at(const model::Graph& graph, int last, Shape input) {
  const model::Graph resized = model::graph_of_layers(
      graph.name, std::span(graph.nodes).subspan(1, last), input.height, input.width);
  std::vector<Shape> shapes;
  for (const model::Node& node : resized.nodes) shapes.push_back(node.shape);
  return shapes;
}

Layout lay_out_picture(const model::Graph& graph, int last, Shape size) {
  const Shape input = fitting_size(graph, last, size);
  return {shapes_at(graph, last, input),
          tolerates_canvas(graph, last) ? fitting_size(graph, last, canvas_for(input)) : input};
}

model::Graph trunk_of(model::Graph graph, const std::vector<Shape>& shapes) {
  graph.nodes.resize(shapes.size());
  for (size_t index = 0; index < shapes.size(); ++index) graph.nodes[index].shape = shapes[index];
  return graph;
}

model::Graph head_of(model::Graph graph, int last) {
  graph.nodes.erase(graph.nodes.begin(), graph.nodes.begin() + last);
  graph.nodes.front() = {"windows", model::Input{}, {}, graph.nodes.front().shape, {}};
  for (model::Node& node : graph.nodes) {
    for (int& input : node.inputs) input -= last;
  }
  return graph;
}

bool tolerates_canvas(const model::Graph& graph, int last) {
  return std::ranges::none_of(std::span(graph.nodes).first(last + 1), [](const model::Node& node) {
    const auto* pool = std::get_if<model::Pool>(&node.layer);
    return pool != nullptr && pool->kind == model::PoolKind::average &&
           (pool->pad > 0 || pool->round_up);
  });
}

Shape canvas_for(Shape picture) {
  const auto [shorter, longer] = std::minmax(picture.height, picture.width);
  // Eight steps from one power of two to the next.
  const int step = std::max<int>(static_cast<int>(std::bit_floor<unsigned>(shorter)) / 8, 1);
  const int side = round_up(shorter, step);
  constexpr std::array proportions{1.0, 1.17, 1.34, 1.51, 1.78};
  const auto* fitting =
      std::ranges::find_if(proportions, [&](double ratio) { return side * ratio >= longer; });
  double length = side * (fitting == proportions.end() ? proportions.back() : *fitting);
  while (length < longer) length *= 1.25;
  const int other = std::max(std::min(static_cast<int>(length), model::limits::side), longer);
  return picture.height <= picture.width ? Shape{side, other, 3} : Shape{other, side, 3};
}

}  // namespace rectifier::plan
