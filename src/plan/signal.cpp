#include "plan/signal.h"

#include <algorithm>
#include <utility>

#include "backend/product_pass.h"
#include "plan/lowering.h"
#include "plan/plan.h"
#include "plan/transfer.h"

namespace rectifier::plan {
namespace {

/// Only the first products learn, so the gradient reaches every layer and little else is computed.
model::Graph learning_at_the_start(model::Graph graph) {
  std::vector<bool> reached(graph.nodes.size());
  for (size_t index = 0; index < reached.size(); ++index) {
    const model::Node& node = graph.nodes[index];
    const bool behind = std::ranges::any_of(node.inputs, [&](int input) { return reached[input]; });
    reached[index] = behind;
    for (const int own : node.parameters) {
      model::Parameter& parameter = graph.parameters[own];
      const bool first = parameter.role == model::Role::weights && !behind;
      parameter.rate_factor = first || parameter.role == model::Role::statistics ? 1 : 0;
      if (first) reached[index] = true;
    }
  }
  return graph;
}

double variance(std::span<const float> values) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double squares = 0;
  for (const float value : values) mean += value;
  mean /= count;
  for (const float value : values) squares += (value - mean) * (value - mean);
  return squares / count;
}

}  // namespace

std::vector<LayerSignal> measure_signal(backend::Backend& backend, const model::Graph& graph,
                                        const model::Normalisation& normalisation,
                                        const model::ValueSource& weights,
                                        std::span<const Sample> samples) {
  const auto images = static_cast<int>(samples.size());
  const model::Graph measured = learning_at_the_start(graph);
  const Options options{.training = true, .batch = images, .fuse = false};
  const Job job{backend, measured, normalisation, options};
  Store store(backend);
  Plan plan(backend, lower_backward(job, lower_forward(job, images, true), false), false);
  const backend::Program& program = plan.program();
  for (int index = 0; index < std::ssize(graph.parameters); ++index) {
    store.supply(program, graph.parameters[index], [&] { return weights(index); });
  }
  store.write(mean_name, normalisation.mean.data(), normalisation.mean.size() * sizeof(float));
  plan.bind(store, backend.allocate(plan.arena_bytes()));

  const backend::Batch batch{.samples = samples,
                             .whole_size = images,
                             .weights_version = fresh_version(),
                             .constants_version = fresh_version()};
  std::vector<LayerSignal> signals;
  std::vector<float> values;
  size_t done = 0;
  for (size_t index = 0; index < program.operations.size(); ++index) {
    const auto pass = backend::ProductPass::of(program.operations[index]);
    if (!pass) continue;
    plan.link_part(std::exchange(done, index + 1), index + 1)->run(batch);
    values.resize(program.elements(pass->output, images));
    download_as(backend, plan.address(pass->output), program.type(pass->output), values);
    if (pass->pass == backend::Pass::forward) {
      signals.push_back({.layer = plan.layer_of(index), .forward = variance(values)});
    } else {
      // The program's loss is the batch's mean.
      std::ranges::find(signals, plan.layer_of(index), &LayerSignal::layer)->backward =
          variance(values) * images * images;
    }
  }
  return signals;
}

}  // namespace rectifier::plan
