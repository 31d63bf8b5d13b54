#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "plan/conformance.h"
#include "plan/engine.h"
#include "plan/kernel_check.h"
#include "plan/synthetic.h"
#include "support/thread_ranks.h"

// Several ranks against one.
namespace rectifier::test {

using MakeBackend = std::function<std::unique_ptr<backend::Backend>(ThreadPool&)>;

/// What two steps, the second of two images, and then a prediction come to.
struct SpreadOutcome {
  std::map<std::string, std::vector<double>> values;
  std::atomic<int64_t> bytes_of_first_step = 0;
};

inline void run_rank(const MakeBackend& make, const plan::Case& test, SpreadOutcome& outcome) {
  const model::Graph& graph = test.graph;
  ThreadPool pool(1);
  const auto backend = make(pool);
  plan::Engine engine(*backend, graph, plan::varied_normalisation(graph), test.options);
  const model::ValueSource start = plan::varied_weights(graph);
  engine.load_weights(start);

  // A rank gets nothing but the draws of the samples that it does not read.
  const auto as_read = [&](const plan::VariedSamples& all) {
    std::vector<Sample> samples(all.samples().begin(), all.samples().end());
    for (int i = 0; i < std::ssize(samples); ++i) {
      if (!engine.read_slots().contains(i % test.options.batch))
        samples[i] = {.draw = samples[i].draw};
    }
    return samples;
  };
  const bool mixed = test.options.label_smoothing > 0;
  engine.train(as_read({graph, test.images, 0, mixed}), 0.01F, 0);
  outcome.bytes_of_first_step += engine.bytes_sent();
  engine.train(as_read({graph, 2, 1, mixed}), 0.01F, 1);
  const backend::Totals totals = engine.training_totals();

  const int images = test.options.batch + 1;
  std::vector<float> probabilities(images * graph.classes());
  std::vector<float> features(images * graph.features());
  engine.predict(as_read({graph, images, 2}), probabilities, features);
  for (auto* rows : {&probabilities, &features}) {
    if (test.options.ranks == nullptr) continue;
    test.options.ranks->link().start_sum(rows->data(), rows->size());
    test.options.ranks->link().finish_sums();
  }

  engine.on_first_rank([&] {
    const auto keep = [&](const std::string& name, std::span<const float> numbers) {
      outcome.values[name].assign(numbers.begin(), numbers.end());
    };
    outcome.values["totals"] = {totals.images, totals.loss};
    keep("probabilities", probabilities);
    keep("features", features);
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      const std::string& name = graph.parameters[index].name;
      keep(name, engine.predicting_weights(index).numbers);
      if (engine.has(plan::Slot::velocity, index)) {
        // One gradient may be all rounding, so they are judged together.
        const model::Values velocity = engine.values(plan::Slot::velocity, index);
        std::ranges::copy(velocity.numbers, std::back_inserter(outcome.values["velocities"]));
      }
    }
  });
}

/// Gives the bytes that the ranks sent in the first step.
inline int64_t expect_one_ranks_result(const MakeBackend& make, const plan::Case& test,
                                       const SpreadOutcome& alone, plan::Scheme scheme, int count,
                                       double tolerance) {
  SpreadOutcome spread;
  on_ranks(count, [&](const cluster::Ranks& ranks) {
    plan::Case own = test;
    own.options.ranks = &ranks;
    own.options.scheme = scheme;
    run_rank(make, own, spread);
  });
  for (const auto& [name, expected] : alone.values) {
    EXPECT_LE(plan::relative_error(spread.values.at(name), expected), tolerance)
        << test.graph.name << ", " << test.images << " images on " << count << " ranks, scheme "
        << static_cast<int>(scheme) << ": " << name;
  }
  return spread.bytes_of_first_step;
}

inline void expect_every_scheme_agrees(const MakeBackend& make, const plan::Case& test,
                                       const std::vector<int>& counts, double tolerance) {
  using enum plan::Scheme;
  SpreadOutcome alone;
  run_rank(make, test, alone);
  for (const plan::Scheme scheme : {data, hybrid, he}) {
    for (const int count : counts)
      expect_one_ranks_result(make, test, alone, scheme, count, tolerance);
  }
  expect_one_ranks_result(make, test, alone, towers, 2, tolerance);
}

/// AlexNet's shape with fc layers wide enough to split four ways, and with a shared slope.
inline plan::Case like_alexnet_in_parts() {
  using namespace model;
  Graph graph = start_graph("towers", 15, 15);
  const Activation relu{ActivationKind::relu};
  const std::vector<Layer> layers{Convolution{12, 3, 2},
                                  relu,
                                  Lrn{5, 0.1F},
                                  Pool{.size = 3},
                                  Convolution{16, 3, 1, 1, 2},
                                  Activation{ActivationKind::prelu, 0.25F},
                                  Lrn{3, 0.1F, 0.75F, 2, 2},
                                  Convolution{8, 3, 1, 1},
                                  relu,
                                  FullyConnected{44},
                                  Activation{ActivationKind::prelu, 0.25F, true},
                                  Dropout{},
                                  FullyConnected{32},
                                  relu,
                                  Dropout{0.3F, false},
                                  FullyConnected{27}};
  for (const Layer& layer : layers)
    graph.append("layer" + std::to_string(graph.nodes.size()), layer);
  return {graph, {.training = true, .batch = 7, .seed = 3, .weight_decay = 0.01F}, 7};
}

}  // namespace rectifier::test
