#pragma once

#include <string>

#include "base/random.h"
#include "model/graph.h"

namespace rectifier::test {

/// A small classifier of any layers, in which any two maps of one shape may be added.
inline model::Graph random_graph(uint64_t seed) {
  using namespace model;
  RandomStream random(seed, Purpose::synthetic, 0);
  const auto from = [&](int least, int most) {
    return least + static_cast<int>(random.below(most - least + 1));
  };
  const auto coin = [&] { return from(0, 1) == 1; };
  const auto any_layer = [&]() -> Layer {
    const int size = from(1, 3);
    const auto kind = static_cast<PoolKind>(from(0, 1));
    switch (from(0, 11)) {
      case 0:
        return Convolution{4, size, from(1, 2), from(0, size - 1), from(1, 2), coin()};
      case 1:
        return LocallyConnected{4, size, from(1, 2), from(0, size - 1)};
      case 2:
        return coin() ? Layer(FullyConnected{4}) : Spp{{size, from(1, 4)}};
      case 3:
        return Lrn{3, 0.1F, 0.75F, 1, from(1, 2)};
      case 4:
        return GlobalPool{kind};
      case 5:
        return Dropout{0.25F, coin()};
      case 6:
        return BatchNorm{0.01F};
      case 7:
        return Activation{static_cast<ActivationKind>(from(1, 5)), 0.25F, coin()};
      case 8:
        return Convolution{4, 3, 1, 1, 1, coin()};
      default:
        return Pool{kind,   size + 1,      from(1, 3),
                    coin(), from(0, size), kind == PoolKind::average && coin()};
    }
  };
  Graph graph = start_graph("random", from(6, 14), from(6, 14));
  for (int count = from(1, 12); count > 0; --count) {
    const auto last = static_cast<int>(graph.nodes.size());
    try {
      const Shape shape = graph.append("layer" + std::to_string(last), any_layer()).shape;
      const int other = from(0, last - 1);
      if (graph.nodes[other].shape == shape)
        graph.append("sum" + std::to_string(last), Add{}, {other, last});
    } catch (const InputError&) {
      continue;  // the layer does not fit
    }
  }
  graph.append("classifier", FullyConnected{3});
  return graph;
}

}  // namespace rectifier::test
