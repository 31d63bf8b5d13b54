#include <fmt/format.h>

#include <initializer_list>
#include <utility>

#include "plan/conformance.h"

namespace rectifier::plan {
namespace {

using model::Activation;
using model::ActivationKind;
using model::Add;
using model::BatchNorm;
using model::Dropout;
using model::GlobalPool;
using model::Lrn;
using model::Pool;
using model::PoolKind;
using model::Spp;
using Conv = model::Convolution;  // channels, kernel, stride, pad, groups, biased
using Local = model::LocallyConnected;
using Fc = model::FullyConnected;

constexpr Activation relu{ActivationKind::relu};
constexpr Activation leaky{ActivationKind::leaky_relu, 0.01F};
constexpr Activation prelu{ActivationKind::prelu, 0.25F};
constexpr Activation shared_prelu{ActivationKind::prelu, 0.25F, true};
constexpr Activation tanh{ActivationKind::tanh};
constexpr Activation sigmoid{ActivationKind::sigmoid};
constexpr Lrn strong_lrn{.size = 5, .alpha = 0.1F};  // the paper's alpha would hide mistakes

constexpr Pool max_pool(int size, int stride, bool round_up = false) {
  return {PoolKind::max, size, stride, round_up};
}

model::Graph network(std::string name, int height, int width,
                     std::initializer_list<model::Layer> layers) {
  model::Graph graph = model::start_graph(std::move(name), height, width);
  for (const model::Layer& layer : layers) {
    graph.append(fmt::format("layer{}", graph.nodes.size()), layer);
  }
  return graph;
}

model::Graph like_alexnet() {
  return network("like alexnet", 67, 63,
                 {Conv{32, 11, 4, 2},
                  relu,
                  strong_lrn,
                  max_pool(3, 2),
                  Conv{64, 5, 1, 2, 2},
                  relu,
                  strong_lrn,
                  max_pool(3, 2),
                  Conv{48, 3, 1, 1},
                  relu,
                  Conv{32, 3, 1, 1, 2},
                  relu,
                  max_pool(3, 2),
                  Fc{128},
                  relu,
                  Dropout{},
                  Fc{520},
                  relu,
                  Dropout{0.5F, false},
                  Fc{10}});
}

model::Graph like_prelu_small() {
  return network("like prelu-small", 62, 56,
                 {Conv{16, 7, 2}, prelu, max_pool(3, 3), Conv{32, 2}, prelu, Conv{32, 2, 1, 1},
                  prelu, max_pool(2, 2), Conv{64, 2}, prelu, Conv{64, 2, 1, 1}, prelu,
                  Spp{{3, 2, 1}}, Fc{96}, prelu, Dropout{0.3F}, Fc{40}});
}

model::Graph like_vgg() {
  return network(
      "like vgg", 28, 28,
      {Conv{16, 3, 1, 1}, relu, Conv{32, 3, 1, 1}, relu, max_pool(2, 2), Conv{96, 3, 1, 1}, prelu,
       Conv{80, 3, 1, 1}, prelu, max_pool(2, 2), Conv{32, 3, 1, 1}, shared_prelu, Fc{16}});
}

model::Graph like_cifar_local() {
  constexpr Lrn lrn{.size = 9, .alpha = 0.05F, .k = 1};
  return network("like cifar-local", 12, 12,
                 {Conv{16, 5, 1, 2}, relu, max_pool(3, 2, true), lrn, Conv{24, 5, 1, 2}, relu, lrn,
                  max_pool(3, 2, true), Local{16, 3, 1, 1}, relu, Local{8, 3, 1, 1}, relu, Fc{10}});
}

model::Graph odd_channels() {
  return network("odd channels", 19, 22,
                 {Conv{7, 3, 1, 1}, shared_prelu, Conv{33, 3}, prelu, max_pool(2, 2, true),
                  Conv{21, 5, 1, 2, 3}, leaky, Conv{100, 2, 1, 1}, prelu, Conv{1, 3, 1, 2},
                  shared_prelu, Fc{37}, leaky, Dropout{}, Fc{3}});
}

model::Graph odd_geometry() {
  return network("odd geometry", 37, 29,
                 {Conv{6, 4, 3, 3}, tanh, Conv{18, 3, 2, 1, 2}, sigmoid, Conv{20, 1}, relu,
                  Conv{9, 1, 2}, Local{5, 2, 2, 1}, prelu, Spp{{7, 4}}, Fc{1001}});
}

model::Graph odd_tails() {
  constexpr Lrn towers{.size = 3, .alpha = 0.2F, .beta = 0.6F, .k = 1.5F, .groups = 2};
  constexpr Pool average{PoolKind::average, 3, 2, true};
  return network(
      "odd tails", 33, 40,
      {max_pool(2, 1), prelu, Conv{22, 3}, prelu, towers, average, Conv{12, 3, 1, 1}, tanh,
       max_pool(2, 3), Dropout{0.2F}, Conv{19, 2, 1, 1}, max_pool(2, 1), sigmoid,
       Pool{PoolKind::average, 2, 2}, Lrn{.size = 41, .alpha = 0.3F}, Dropout{0.4F}, Fc{2}});
}

model::Graph wide_lrn() {
  return network("wide lrn", 35, 35,
                 {Conv{96, 11, 4, 2}, relu, strong_lrn, max_pool(3, 2), Conv{256, 5, 1, 2, 2}, relu,
                  strong_lrn, max_pool(3, 2), Fc{264}, relu, Dropout{}, Fc{1000}});
}

model::Graph wide_prelu() {
  return network(
      "wide prelu", 26, 30,
      {Conv{64, 7, 2, 3}, prelu, max_pool(2, 2), Conv{128, 3, 1, 1}, prelu, Conv{136, 3, 1, 1},
       relu, Conv{128, 2}, prelu, Conv{256, 2, 1, 1}, prelu, Spp{{7, 3, 2, 1}}, Fc{8}});
}

/// Channels that are multiples of 8 but not of a tile, and tails whose kernels take 8 at a time.
model::Graph wide_odd_geometry() {
  constexpr Lrn towers{.size = 5, .alpha = 0.1F, .beta = 0.6F, .groups = 2};
  constexpr Pool average{PoolKind::average, 3, 2, true};
  return network(
      "wide odd geometry", 45, 39,
      {Conv{48, 3, 1, 1}, prelu, towers, max_pool(3, 2, true), Conv{24, 2}, tanh, max_pool(2, 1),
       Conv{72, 3, 2, 1, 3}, leaky, Conv{200, 1}, shared_prelu, Conv{16, 3, 1, 2}, prelu,
       max_pool(3, 2, true), Conv{40, 3, 1, 1}, sigmoid, average, Spp{{2, 1}}, Fc{24}});
}

model::Graph only_dense() {
  return network("only fc", 9, 11, {Fc{333}, sigmoid, Fc{259}, shared_prelu, Fc{1}, Fc{6}});
}

/// Adds convolutions with batch normalisation, and the sum of their result and a shortcut.
class Blocks {
 public:
  Blocks(std::string name, int height, int width)
      : graph(model::start_graph(std::move(name), height, width)) {}

  int add(const model::Layer& layer, std::vector<int> inputs = {}) {
    graph.append(fmt::format("layer{}", graph.nodes.size()), layer, std::move(inputs));
    return last();
  }
  int last() const { return static_cast<int>(graph.nodes.size()) - 1; }

  int normed(int input, int channels, int kernel, int stride = 1) {
    add(Conv{channels, kernel, stride, kernel / 2, 1, false}, {input});
    return add(BatchNorm{});
  }

  /// The kernels of the branch are given in order, and the first 3x3 has the stride.
  void residual(int channels, std::initializer_list<int> kernels, int stride, Activation unit) {
    const int input = last();
    int left = stride;
    for (const int kernel : kernels) {
      if (last() != input) add(unit);
      normed(last(), channels, kernel, kernel == 3 ? std::exchange(left, 1) : 1);
    }
    const int branch = last();
    const bool same = stride == 1 && graph.nodes[input].shape.channels == channels;
    add(Add{}, {branch, same ? input : normed(input, channels, 1, stride)});
    add(unit);
  }

  model::Graph graph;
};

model::Graph like_resnet() {
  Blocks net("like resnet", 38, 42);
  net.normed(0, 16, 7, 2);
  net.add(relu);
  net.add(Pool{.size = 3, .stride = 2, .pad = 1});
  net.residual(16, {3, 3}, 1, relu);
  net.residual(32, {3, 3}, 2, relu);
  net.residual(32, {1, 3, 1}, 1, relu);
  net.add(GlobalPool{});
  net.add(Fc{10});
  return net.graph;
}

model::Graph wide_resnet() {
  Blocks net("wide resnet", 14, 12);
  net.add(Conv{64, 3, 1, 1, 1, false});
  net.add(max_pool(2, 2));
  net.add(BatchNorm{});
  net.add(prelu);
  net.residual(64, {3, 3}, 1, prelu);
  net.residual(128, {1, 3, 1}, 2, relu);
  net.add(GlobalPool{PoolKind::max});
  net.add(Fc{24});
  return net.graph;
}

/// Sums that follow a product's bias, with no norm between.
model::Graph plain_residual() {
  Blocks net("plain residual", 20, 22);
  net.normed(0, 24, 3);
  net.add(relu);
  net.add(max_pool(2, 2));
  for (int block = 0; block < 2; ++block) {
    const int input = net.last();
    net.add(Conv{40, 3, 1, 1});
    net.add(relu);
    net.add(Add{}, {net.add(Conv{24, 1}), input});
    net.add(leaky);
  }
  net.normed(net.last(), 264, 1);
  net.add(relu);
  net.add(Conv{16, 1});
  net.add(GlobalPool{});
  net.add(Fc{8});
  return net.graph;
}

/// Maps with three readers, sums without a product, and norms that follow no convolution.
model::Graph odd_branches() {
  Blocks net("odd branches", 17, 14);
  net.add(BatchNorm{});
  const int fork = net.add(Conv{13, 3, 1, 1, 1, false});
  const int squashed = net.add(tanh);
  const int pooled =
      net.add(Pool{.kind = PoolKind::average, .size = 3, .stride = 1, .pad = 1}, {fork});
  net.add(Add{}, {squashed, pooled});
  net.add(Add{}, {net.last(), fork});
  net.add(Activation{ActivationKind::leaky_relu, -0.5F});
  net.add(Pool{PoolKind::average, 4, 3, true, 2, true});
  const int kept = net.last();
  net.add(Add{}, {kept, net.add(Dropout{0.2F})});
  net.residual(13, {3}, 1, sigmoid);
  net.add(BatchNorm{1e-3F, 0.3F});
  net.add(Pool{PoolKind::max, 2, 1, false, 1});
  net.add(Fc{21});
  net.add(Fc{5});
  return net.graph;
}

/// The layers before `learning` are frozen, and so are all statistics.
model::Graph frozen(model::Graph graph, int learning) {
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const int index : graph.nodes[node].parameters) {
      model::Parameter& parameter = graph.parameters[index];
      if (node < learning || parameter.role == model::Role::statistics) parameter.rate_factor = 0;
    }
  }
  graph.name += ", partly frozen";
  return graph;
}

}  // namespace

std::vector<Case> conformance_cases() {
  const Options training{.training = true, .batch = 5, .seed = 7, .weight_decay = 0.01F};
  const auto changed = [&](auto change) {
    Options options = training;
    change(options);
    return options;
  };
  const Options inference = changed([](Options& options) { options.training = false; });

  std::vector<Case> cases;
  for (const model::Graph& graph :
       {like_alexnet(), like_prelu_small(), like_vgg(), like_cifar_local(), odd_channels(),
        odd_geometry(), odd_tails(), only_dense(), wide_lrn(), wide_prelu(), wide_odd_geometry()}) {
    const bool quick = cases.size() < 8;  // the four that stand for the presets
    cases.push_back({graph, training, quick ? 5 : 4, quick});
    cases.push_back({graph, inference, quick ? 5 : 1, quick});
  }
  const Options plain = changed([](Options& options) { options.fuse = false; });
  const Options split = changed([](Options& options) { options.micro_batch = 2; });
  const Options large = changed([](Options& options) { options.batch = 70; });
  cases.push_back({like_alexnet(), plain, 3});
  cases.push_back({odd_tails(), plain, 2});
  cases.push_back({like_prelu_small(), split, 5});
  cases.push_back({like_alexnet(), training, 1});
  cases.push_back({only_dense(), large, 67});
  cases.push_back({odd_channels(), large, 70});

  // Groups of 3, 3 and 2 images.
  const Options grouped = changed([](Options& options) {
    options.batch = 9;
    options.norm_group = 3;
  });
  for (const model::Graph& graph :
       {like_resnet(), wide_resnet(), plain_residual(), odd_branches()}) {
    const bool quick = graph.name == "like resnet";
    cases.push_back({graph, grouped, 8, quick});
    cases.push_back({graph, inference, 4, quick});
  }
  Options nesterov = grouped;
  nesterov.optimiser = Optimiser::nesterov;
  nesterov.label_smoothing = 0.2F;
  nesterov.averaging = 0.9F;
  Options adamw = grouped;
  adamw.optimiser = Optimiser::adamw;
  Options clipped = adamw;
  clipped.clip = 0.1F;
  clipped.micro_batch = 6;
  cases.push_back({frozen(like_resnet(), 12), nesterov, 4});
  cases.push_back({frozen(like_prelu_small(), 5), training, 2});
  cases.push_back({only_dense(), nesterov, 7});
  cases.push_back({only_dense(), adamw, 7});
  cases.push_back({odd_branches(), clipped, 8});
  cases.push_back({odd_branches(), plain, 3});
  for (const model::Graph& graph : {like_resnet(), like_prelu_small()}) {
    cases.push_back({.graph = graph, .options = inference, .images = 2, .slides = true});
  }
  return cases;
}

}  // namespace rectifier::plan
