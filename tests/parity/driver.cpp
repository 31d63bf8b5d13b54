// usage: parity_driver NETWORK WIDTH reference|cpu IN OUT
// IN holds a network's weights, `pixels` (N x S x S x 3) and `labels`. This runs one training step
// in fp32, without dropout, and writes a model file with the gradients in place of the weights,
// and the statistics as the step left them.
#include <cstdio>
#include <span>
#include <string>
#include <vector>

#include "backend/devices.h"
#include "backend/reference/reference.h"
#include "base/error.h"
#include "model/model_file.h"
#include "model/network.h"
#include "plan/engine.h"

namespace rectifier {
namespace {

constexpr float mean_pixel = 128;

model::Graph graph_without_dropout(const std::string& network, model::Size size, double width) {
  model::Graph graph = model::load_network(network, {.size = size, .width = width}).graph;
  for (model::Node& node : graph.nodes) {
    if (auto* dropout = std::get_if<model::Dropout>(&node.layer)) dropout->rate = 0;
  }
  return graph;
}

void run(std::span<const std::string> arguments) {
  const model::SafetensorsFile input(arguments[3]);
  const auto side = static_cast<int>(input.tensors().at("pixels").dimensions.at(1));
  model::Model result{graph_without_dropout(arguments[0], {side, side}, std::stod(arguments[1]))};
  const model::Graph& graph = result.graph;
  result.classes.resize(graph.classes());
  result.preprocessing.normalisation.mean.assign(3, mean_pixel);

  const Shape shape = graph.input_shape();
  const int64_t count = input.tensors().at("labels").dimensions.at(0);
  const auto labels = input.values({"labels", {count}});
  const auto* pixels = reinterpret_cast<const uint8_t*>(input.tensors().at("pixels").bytes.data());
  std::vector<Sample> samples;
  for (int64_t image = 0; image < count; ++image) {
    samples.push_back({pixels + image * shape.elements(), shape.width, shape.height});
    samples.back().label = static_cast<int>(labels.numbers[image]);
  }

  ThreadPool pool;
  const auto backend = arguments[2] == "reference"
                           ? backend::reference::make_backend()
                           : backend::open_device(arguments[2], backend::Precision::fp32, pool,
                                                  [](const std::string&) {});
  plan::Engine engine(*backend, graph, result.preprocessing.normalisation,
                      {.training = true, .batch = static_cast<int>(count), .keep_gradients = true});
  engine.load_weights([&](int index) {
    return input.values({graph.parameters[index].name, graph.parameters[index].dimensions});
  });
  engine.train(samples, 0.01F, 0);

  const backend::Totals totals = engine.training_totals();
  result.extra["loss"] = fmt::format("{}", totals.loss / totals.images);
  result.weights = [&](int index) {
    const bool measured = graph.parameters[index].role == model::Role::statistics;
    return measured ? engine.weights(index) : engine.gradients(index);
  };
  model::save_model(arguments[4], result);
}

}  // namespace
}  // namespace rectifier

int main(int count, char** arguments) {
  try {
    if (count != 6) rectifier::refuse("usage: parity_driver NETWORK WIDTH reference|cpu IN OUT");
    rectifier::run(std::vector<std::string>(arguments + 1, arguments + count));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
