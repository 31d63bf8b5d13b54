#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <tuple>

#include "backend/cpu/cpu.h"
#include "base/error.h"
#include "base/random.h"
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
      if (between(0, 2) == 0) add_branch();
      // Other layers can give exact zeros, where a PReLU's gradient may take either side.
      if (between(0, 3) > 0) add(multiplied && between(0, 1) == 1 ? prelu() : activation());
      for (int stage = between(0, 2); stage > 0; --stage) add(window());
    }
    graph_.append("classifier", model::FullyConnected{between(2, 20)});
    const int frozen = one_of({0, 0, between(0, static_cast<int>(graph_.parameters.size()) - 2)});
    for (int index = 0; index < frozen; ++index) graph_.parameters[index].rate_factor = 0;
    const int batch = one_of({1, 2, 3, 7});
    return {graph_, {.training = between(0, 3) > 0, .batch = batch}, between(1, batch)};
  }

 private:
  static constexpr int64_t most_multiply_adds = 1'000'000;

  /// Leaves out a layer that does not fit, or that would keep the reference busy.
  bool add(const model::Layer& layer, const std::vector<int>& inputs = {}) {
    model::Graph longer = graph_;
    try {
      longer.append(fmt::format("layer{}", graph_.nodes.size()), layer, inputs);
    } catch (const InputError&) {
      return false;
    }
    if (longer.multiply_adds() > most_multiply_adds) return false;
    graph_ = longer;
    return true;
  }

  int last() const { return static_cast<int>(graph_.nodes.size()) - 1; }

  /// A residual branch, or a layer with a norm and no shortcut.
  void add_branch() {
    const int fork = last();
    const Shape shape = graph_.nodes[fork].shape;
    // Comparisons would be ill-conditioned with the statistics of a few values, and with a bias
    // that a norm cancels. Padding keeps it from cancelling the earlier ones.
    const bool normed = std::min(shape.height, shape.width) >= 4 && between(0, 2) > 0;
    const int kernel = normed ? one_of({3, 5}) : one_of({1, 3});
    if (!add(model::Convolution{shape.channels, kernel, 1, kernel / 2, 1,
                                !normed && between(0, 1) == 1}))
      return;
    if (normed) add(model::BatchNorm{});
    if (!normed || between(0, 1) == 1) add(model::Add{}, {fork, last()});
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
    return model::Pool{kind == 5 ? model::PoolKind::average : model::PoolKind::max,
                       size,
                       one_of({size, size, 1, 2, 5}),
                       between(0, 1) == 1,
                       one_of({0, size / 2}),
                       between(0, 1) == 1};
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
    SCOPED_TRACE(fmt::format("seed {} on {}", seed, backend->description()));
    test::expect_passed(test, plan::compare_kernels(*backend, test));
  }
}

TEST(Cpu, PoolsThatWidenTheirMapsAgreeWithTheReference) {
  ThreadPool pool(16);
  const auto backend = make_backend(Precision::fp32, pool, {});
  for (const model::PoolKind kind : {model::PoolKind::max, model::PoolKind::average}) {
    model::Graph graph = model::start_graph("widening", 9, 2);
    graph.append("first", model::Convolution{32, 1});
    graph.append("second", model::Convolution{32, 1});
    graph.append("unit", model::Activation{ActivationKind::sigmoid});
    graph.append("pool", model::Pool{.kind = kind, .size = 6, .stride = 1, .pad = 3});
    graph.append("classifier", model::FullyConnected{2});
    const plan::Case test{graph, {.training = true, .batch = 32}, 32};
    test::expect_passed(test, plan::compare_kernels(*backend, test));
  }
}

// Each pool has its own way through the ring of rows that the bands fill.
TEST(Cpu, FirstLayersWithTheirPoolsAgreeWithTheReference) {
  using enum model::PoolKind;
  for (const int threads : {1, 16}) {
    ThreadPool pool(threads);
    const auto backend =
        make_backend(Precision::mixed, pool, {.winograd = Winograd::always, .tile_outputs = 6});
    for (const model::Pool& window :
         {model::Pool{max, 3, 3}, model::Pool{max, 3, 2, false, 1}, model::Pool{max, 2, 5},
          model::Pool{max, 9, 4, true}, model::Pool{average, 4, 3, true, 2, true}}) {
      for (const ActivationKind kind : {ActivationKind::relu, ActivationKind::prelu}) {
        model::Graph graph = model::start_graph("first layer", 57, 61);
        graph.append("first", model::Convolution{threads == 1 ? 70 : 5, 7, 2, 3});
        graph.append("unit", model::Activation{kind, 0.25F});
        graph.append("pool", window);
        graph.append("classifier", model::FullyConnected{2});
        const plan::Case test{graph, {.training = window.kind == max, .batch = 1}, 1};
        const auto comparisons = plan::compare_kernels(*backend, test);
        test::expect_passed(test, comparisons);
        EXPECT_TRUE(std::ranges::any_of(comparisons, [](const plan::Comparison& one) {
          return one.kernel.find("bands") != std::string::npos &&
                 one.operations.find(',') != std::string::npos;
        }));
      }
    }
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
