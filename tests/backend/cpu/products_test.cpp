#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/cpu.h"
#include "backend/cpu/kept_weights.h"
#include "backend/reference/reference.h"
#include "base/random.h"
#include "plan/engine.h"
#include "plan/synthetic.h"
#include "support/convolution_trial.h"

namespace rectifier::backend::cpu {
namespace {

using test::Numbers;

TEST(KeptWeights, KernelsShareOneFormOfTheSameWeightsUntilTheyChange) {
  const Program program{.tensors = {{.elements = 1, .persistent = true},
                                    {.elements = 1, .persistent = true, .constant = true},
                                    {.elements = 1}}};
  float weights[3] = {};
  void* const addresses[] = {&weights[0], &weights[1], &weights[2]};
  WeightForms forms;
  int made = 0;
  const auto update = [&](KeptWeights& kept, uint64_t version) {
    return kept.update({addresses}, {.weights_version = version, .constants_version = 1},
                       [&](float* /*form*/) { ++made; });
  };
  for (const auto& [tensor, expected] : {std::pair(0, 3), std::pair(1, 2), std::pair(2, 4)}) {
    made = 0;
    KeptWeights first(forms, program, tensor, "tile", 4);
    KeptWeights second(forms, program, tensor, "tile", 4);
    KeptWeights other(forms, program, tensor, "other tile", 4);
    EXPECT_EQ(update(first, 1) == update(second, 1), program.tensors[tensor].persistent);
    EXPECT_NE(update(first, 2), update(other, 2));
    EXPECT_EQ(made, expected) << "tensor " << tensor;
  }
}

/// The first row is always the same; in the others, `zeros` is the share of zeros.
test::ConvolutionData sparse_rows(int images, double zeros) {
  test::ConvolutionData data{{ProductKind::dense, {1, 1, 333}, {1, 1, 150}}, images};
  RandomStream random(3, Purpose::synthetic, 0);
  for (int64_t i = 0; i < data.product.weight_count(); ++i) data.weights.push_back(random.normal());
  for (int i = 0; i < images * 333; ++i) {
    const bool zero = i >= 333 ? random.below(100) < 100 * zeros : i % 3 > 0;
    data.input.push_back(zero ? 0 : random.normal());
  }
  return data;
}

// The other rows decide whether zeros are skipped, which must not show in the first one's result.
TEST(Dense, SkippingZerosChangesNoBit) {
  const auto reference = reference::make_backend();
  ThreadPool pool(3);
  for (const Isa isa : {std::min(Isa::avx2, best_isa()), best_isa()}) {
    const auto device = make_backend(Precision::mixed, pool, {isa});
    const Numbers alone = run_pass(*device, sparse_rows(1, 0), 0);
    for (const double zeros : {0.0, 0.9, 1.0}) {
      const test::ConvolutionData data = sparse_rows(50, zeros);
      const Numbers all = run_pass(*device, data, 0);
      EXPECT_LT(test::l2_error(all, run_pass(*reference, data, 0)), 4e-3);
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), all.begin())) << zeros;
    }
  }
}

TEST(Dense, ANanWeightShowsEvenWhereItsInputIsZero) {
  ThreadPool pool(1);
  test::ConvolutionData data = sparse_rows(1, 0);
  std::ranges::fill(data.input, 0);
  data.weights[7 * 333 + 200] = std::numeric_limits<double>::quiet_NaN();
  const Numbers result = run_pass(*make_backend(Precision::mixed, pool, {}), data, 0);
  for (size_t i = 0; i < result.size(); ++i) EXPECT_EQ(std::isnan(result[i]), i == 7);
}

TEST(Direct, AFusedReluPassesNanOn) {
  model::Graph graph = model::start_graph("direct", 4, 4);
  graph.append("first", model::Convolution{16, 1});
  graph.append("unit", model::Activation{model::ActivationKind::relu});
  graph.append("classifier", model::FullyConnected{2});
  ThreadPool pool(1);
  const auto device = make_backend(Precision::mixed, pool, {});
  plan::Engine engine(*device, graph, plan::varied_normalisation(graph), {});
  engine.load_weights([&](int index) {
    const float value = index == 0 ? std::numeric_limits<float>::quiet_NaN() : 1;
    return model::Values::own(std::vector<float>(graph.parameters[index].elements(), value));
  });
  std::vector<float> probabilities(2);
  engine.predict(plan::VariedSamples(graph, 1).samples(), probabilities);
  EXPECT_TRUE(std::isnan(probabilities[0]));
}

}  // namespace
}  // namespace rectifier::backend::cpu
