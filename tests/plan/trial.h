#pragma once

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "backend/reference/reference.h"
#include "plan/conformance.h"
#include "plan/engine.h"
#include "plan/synthetic.h"

namespace rectifier::plan {

inline std::vector<double> numbers(const model::Values& values) {
  return {values.numbers.begin(), values.numbers.end()};
}

/// A training engine on the reference, with a fixed batch.
class Trial {
 public:
  Trial(const model::Graph& graph, Options options, int images, backend::InputForm form = {})
      : backend_(backend::reference::make_backend(form)),
        samples_(graph, images, 0, options.label_smoothing > 0),
        engine_(*backend_, graph, varied_normalisation(graph), keeping(options)) {
    engine_.load_weights(varied_weights(graph));
  }

  Engine* operator->() { return &engine_; }

  /// The mean loss of a step.
  double step(float rate = 0, int64_t number = 0) {
    engine_.set_training_totals({});
    engine_.train(samples_.samples(), rate, number);
    return engine_.training_totals().loss / engine_.training_totals().images;
  }

 private:
  static Options keeping(Options options) {
    options.keep_gradients = true;
    return options;
  }

  std::unique_ptr<backend::Backend> backend_;
  VariedSamples samples_;
  Engine engine_;
};

/// A slope of zero before a max pool makes ties, where the loss has no derivative.
inline model::ValueSource without_zero_slopes(const model::Graph& graph, float instead) {
  return [varied = varied_weights(graph), instead](int index) {
    const model::Values given = varied(index);
    std::vector<float> values(given.numbers.begin(), given.numbers.end());
    std::ranges::replace(values, 0.0F, instead);
    return model::Values::own(values);
  };
}

inline model::Graph small_graph(const model::Layer& middle) {
  model::Graph graph = model::start_graph("small", 6, 6);
  graph.append("conv", model::Convolution{4, 3});
  graph.append("middle", middle);
  graph.append("fc", model::FullyConnected{3});
  return graph;
}

/// The first case whose network has that name.
inline Case case_named(std::string_view name) {
  const std::vector<Case> cases = conformance_cases();
  return *std::ranges::find(cases, name, [](const Case& test) { return test.graph.name; });
}

}  // namespace rectifier::plan
