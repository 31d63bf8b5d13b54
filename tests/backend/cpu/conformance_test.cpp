#include "support/conformance.h"

#include "backend/cpu/cpu.h"
#include "plan/engine.h"
#include "plan/synthetic.h"

namespace rectifier::backend::cpu {
namespace {

/// Checks every `stride`-th case of the table, a kernel at a time.
void check_kernels(Precision precision, int threads, const Settings& settings, size_t stride = 1) {
  ThreadPool pool(threads);
  const auto backend = make_backend(precision, pool, settings);
  SCOPED_TRACE(backend->description());
  const std::vector<plan::Case> cases = plan::conformance_cases();
  for (size_t index = 0; index < cases.size(); index += stride) {
    test::expect_passed(cases[index], plan::compare_kernels(*backend, cases[index]));
  }
}

TEST(Cpu, DirectKernelsAgreeWithTheReference) {
  check_kernels(Precision::mixed, 2, {.winograd = Winograd::never});
  check_kernels(Precision::fp32, 3, {.winograd = Winograd::never}, 3);
}

TEST(Cpu, WinogradKernelsAgreeWithTheReference) {
  check_kernels(Precision::mixed, 16, {.winograd = Winograd::always});
  check_kernels(Precision::fp32, 1, {.winograd = Winograd::always}, 3);
}

TEST(Cpu, EveryInstructionSetAgreesWithTheReference) {
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (isa >= best_isa()) continue;
    check_kernels(Precision::mixed, 3, {isa, Winograd::always}, isa == Isa::avx2 ? 1 : 2);
    check_kernels(Precision::fp32, 2, {isa, Winograd::always}, 5);
  }
}

TEST(Cpu, WholeStepsAgreeWithTheReference) {
  ThreadPool pool(2);
  for (const plan::Case& test : plan::conformance_cases()) {
    if (!test.quick) continue;
    for (const Precision precision : {Precision::mixed, Precision::fp32}) {
      test::expect_passed(test, plan::compare_training(*make_backend(precision, pool, {}), test));
    }
  }
}

std::vector<float> trained_weights(const plan::Case& test, int threads) {
  ThreadPool pool(threads);
  const auto backend = make_backend(Precision::mixed, pool, {});
  plan::Engine engine(*backend, test.graph, plan::varied_normalisation(test.graph), test.options);
  engine.load_weights(plan::varied_weights(test.graph));
  for (int step = 0; step < 3; ++step) {
    engine.train(plan::VariedSamples(test.graph, test.images, step).samples(), 0.01F, step);
  }
  std::vector<float> all;
  for (int index = 0; index < std::ssize(test.graph.parameters); ++index) {
    const model::Values weights = engine.weights(index);
    all.insert(all.end(), weights.numbers.begin(), weights.numbers.end());
  }
  return all;
}

// With more threads than cores, the tasks fall to different threads each time.
TEST(Cpu, ResultsDoNotDependOnWhichThreadTakesWhichTask) {
  for (const plan::Case& test : plan::conformance_cases()) {
    if (!test.options.training) continue;
    EXPECT_TRUE(trained_weights(test, 5) == trained_weights(test, 5)) << test.graph.name;
  }
}

// Inference packs the weights once it has used them a few times, and must notice new ones.
TEST(Cpu, RepeatedPredictionsAreIdenticalAndFollowTheWeights) {
  ThreadPool pool(2);
  const auto backend = make_backend(Precision::mixed, pool, {});
  const model::Graph graph = plan::conformance_cases().front().graph;
  for (const int images : {1, 9}) {
    const plan::VariedSamples batch(graph, images);
    const auto predict = [&](plan::Engine& engine) {
      std::vector<float> probabilities(static_cast<size_t>(images) * graph.classes());
      engine.predict(batch.samples(), probabilities);
      return probabilities;
    };
    plan::Engine reused(*backend, graph, plan::varied_normalisation(graph), {.batch = images});
    for (const uint64_t seed : {1, 2}) {
      plan::Engine fresh(*backend, graph, plan::varied_normalisation(graph), {.batch = images});
      fresh.load_weights(plan::varied_weights(graph, seed));
      reused.load_weights(plan::varied_weights(graph, seed));
      const std::vector<float> expected = predict(fresh);
      for (int repeat = 0; repeat < 5; ++repeat) EXPECT_EQ(predict(reused), expected);
    }
  }
}

}  // namespace
}  // namespace rectifier::backend::cpu
