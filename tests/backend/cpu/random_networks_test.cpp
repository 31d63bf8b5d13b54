#include <fmt/format.h>

#include <initializer_list>
#include <tuple>

#include "backend/cpu/cpu.h"
#include "base/error.h"
#include "base/random.h"
#include "model/network.h"
#include "support/conformance.h"

namespace rectifier::backend::cpu {
namespace {

using model::ActivationKind;

/// Small networks of any layers in any order, with shapes that nobody would choose.
class RandomCase {
 public:
  explicit RandomCase(uint64_t seed) : random_(seed, Purpose::synthetic, 0) {}

  int between(int least, int most) {
    return least + static_cast<int>(random_.below(most - least + 1));
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(choices.size())];
  }

  plan::Case draw() {
    const int height = between(1, 24);
    graph_ = model::start_graph("random", height, between(1, 24));
    for (int block = between(1, 4); block > 0; --block) {
      const bool multiplied = between(0, 5) > 0 && add(product());
      // Other layers can give exact zeros, where a PReLU's gradient may take either side.
      if (between(0, 3) > 0) add(multiplied && between(0, 1) == 1 ? prelu() : activation());
      for (int stage = between(0, 2); stage > 0; --stage) add(window());
    }
    graph_.append("classifier", model::FullyConnected{between(2, 20)});
    const int batch = one_of({1, 2, 3, 7});
    return {graph_, {.training = between(0, 3) > 0, .batch = batch}, between(1, batch)};
  }

 private:
  static constexpr int64_t most_multiply_adds = 1'000'000;

  /// Leaves out a layer that does not fit, or that would keep the reference busy.
  bool add(const model::Layer& layer) {
    model::Graph longer = graph_;
    try {
      longer.append(fmt::format("layer{}", graph_.nodes.size()), layer);
    } catch (const InputError&) {
      return false;
    }
    if (longer.multiply_adds() > most_multiply_adds) return false;
    graph_ = longer;
    return true;
  }

  int groups() {
    const int count = one_of({1, 1, 2, 3});
    return graph_.nodes.back().shape.channels % count == 0 ? count : 1;
  }

  model::Layer product() {
    const int kind = between(0, 9);
    if (kind == 0) return model::FullyConnected{between(1, 140)};
    const int kernel = one_of({1, 2, 2, 3, 3, 3, 4, 5, 7});
    const int stride = one_of({1, 1, 1, 1, 2, 3});
    const int pad = between(0, kernel - 1);
    if (kind == 1) return model::LocallyConnected{between(1, 9), kernel, stride, pad};
    const int count = groups();
    return model::Convolution{count * one_of({1, 2, 6, 12, 16, 17, 30, 66}), kernel, stride, pad,
                              count};
  }

  model::Layer prelu() {
    return model::Activation{ActivationKind::prelu, 0.25F, between(0, 2) == 0};
  }

  model::Layer activation() {
    return one_of<model::Activation>({{ActivationKind::relu},
                                      {ActivationKind::leaky_relu, 0.1F},
                                      {ActivationKind::leaky_relu, -0.5F},
                                      {ActivationKind::tanh},
                                      {ActivationKind::sigmoid}});
  }

  model::Layer window() {
    const int kind = between(0, 9);
    if (kind == 0) return model::Spp{{between(1, 5), 1}};
    if (kind == 1) return model::Dropout{0.3F, between(0, 1) == 1};
    if (kind == 2) return activation();
    if (kind < 5)
      return model::Lrn{one_of({1, 3, 5, 37}), 0.1F, one_of({0.75F, 0.5F}), 2, groups()};
    const int size = between(1, 4);
    return model::Pool{kind == 5 ? model::PoolKind::average : model::PoolKind::max, size,
                       one_of({size, size, 1, 2, 5}), between(0, 1) == 1};
  }

  RandomStream random_;
  model::Graph graph_;
};

TEST(Cpu, RandomNetworksAgreeWithTheReference) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    RandomCase random(seed);
    const plan::Case test = random.draw();
    ThreadPool pool(random.one_of({1, 2, 3, 16}));
    const Settings settings{
        static_cast<Isa>(random.between(0, static_cast<int>(best_isa()))),
        random.one_of({Winograd::where_faster, Winograd::always, Winograd::never})};
    const auto backend =
        make_backend(random.one_of({Precision::mixed, Precision::fp32}), pool, settings);
    SCOPED_TRACE(
        fmt::format("seed {} on {}\n{}", seed, backend->description(), to_toml(test.graph)));
    test::expect_passed(test, plan::compare_kernels(*backend, test));
  }
}

// Some of oneDNN's weight gradients are wrong on these, and must be passed over.
TEST(Cpu, NarrowMapsAndStridedPointwiseConvolutionsAgreeWithTheReference) {
  using Conv = model::Convolution;  // channels, kernel, stride, pad
  ThreadPool pool(3);
  for (const Precision precision : {Precision::mixed, Precision::fp32}) {
    const auto backend = make_backend(precision, pool, {.winograd = Winograd::never});
    for (const auto& [width, channels, layer] :
         {std::tuple(1, 18, Conv{6, 3, 2, 1}), std::tuple(2, 4, Conv{6, 5, 3, 2}),
          std::tuple(1, 134, Conv{8, 7, 1, 3}), std::tuple(10, 1, Conv{130, 1, 2}),
          std::tuple(32, 4, Conv{8, 1, 2}), std::tuple(16, 12, Conv{40, 1, 2}),
          std::tuple(16, 20, Conv{40, 1, 2})}) {
      model::Graph graph = model::start_graph("narrow or pointwise", width, width);
      graph.append("first", Conv{channels, 1});
      graph.append("second", layer);
      graph.append("classifier", model::FullyConnected{2});
      const plan::Case test{graph, {.training = true, .batch = 32}, 32};
      test::expect_passed(test, plan::compare_kernels(*backend, test));
    }
  }
}

}  // namespace
}  // namespace rectifier::backend::cpu
