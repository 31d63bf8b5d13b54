#include "model/initialisation.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/names.h"
#include "base/overloaded.h"
#include "base/random.h"

namespace rectifier::model {
namespace {

using Scheme = Initialisation::Scheme;

constexpr std::string_view uniform_prefix = "uniform:";
constexpr std::string_view identity_prefix = "identity:";
constexpr float largest_scale = 1e3F;

// He et al.'s standard deviations for fc layers.
constexpr double hidden_deviation = 0.01;
constexpr double classifier_deviation = 0.001;
/// Keeps the first loss near ln(classes), yet passes enough gradient to start a deep network.
constexpr double classifier_damping = 0.25;

/// In the order of Scheme.
const std::vector<std::string>& scheme_names() {
  static const std::vector<std::string> names{"he",          "he-2015", "he-forward",
                                              "he-backward", "xavier",  "xavier-gaussian",
                                              "whitening",   "identity"};
  return names;
}

/// The connections of one unit, within its group.
struct Fans {
  double in;
  double out;
};

Fans fans_of(const Graph& graph, const Node& node) {
  const Shape input = graph.nodes[node.inputs.front()].shape;
  const auto windowed = [&](int kernel, int groups) {
    const double taps = static_cast<double>(kernel * kernel) / groups;
    return Fans{taps * input.channels, taps * node.shape.channels};
  };
  return std::visit(
      Overloaded{[&](const Convolution& layer) { return windowed(layer.kernel, layer.groups); },
                 [&](const LocallyConnected& layer) { return windowed(layer.kernel, 1); },
                 [&](const auto&) {
                   return Fans{static_cast<double>(input.elements()),
                               static_cast<double>(node.shape.channels)};
                 }},
      node.layer);
}

/// The first node that reads `node`; 0 if none does.
int reader_of(const Graph& graph, int node) {
  for (int later = node + 1; later < std::ssize(graph.nodes); ++later) {
    if (std::ranges::count(graph.nodes[later].inputs, node) > 0) return later;
  }
  return 0;
}

/// The activation that the layer feeds; for the classifier, the last one before it.
Activation activation_of(const Graph& graph, int node) {
  const bool last = node + 1 == std::ssize(graph.nodes);
  const auto next = [&](int from) {
    return last ? graph.nodes[from].inputs.front() : reader_of(graph, from);
  };
  for (int other = next(node); other > 0; other = next(other)) {
    const Node& passed = graph.nodes[other];
    if (const auto* found = std::get_if<Activation>(&passed.layer)) return *found;
    if (!passed.parameters.empty() && !std::holds_alternative<BatchNorm>(passed.layer)) break;
  }
  return {};
}

/// One over the share of a small signal's power that the activation lets through.
double gain_of(const Activation& activation) {
  if (activation.kind == ActivationKind::relu) return 2;
  if (activation.has_slope()) return 2 / (1 + std::pow(activation.slope, 2));
  return activation.kind == ActivationKind::sigmoid ? 16 : 1;
}

double deviation_of(const Graph& graph, int node, Scheme scheme) {
  const Fans fans = fans_of(graph, graph.nodes[node]);
  const double gain = gain_of(activation_of(graph, node));
  const double forward = std::sqrt(gain / fans.in);
  const double backward = std::sqrt(gain / fans.out);
  if (scheme == Scheme::he_forward || scheme == Scheme::whitening) return forward;
  if (scheme == Scheme::he_backward) return backward;
  if (scheme == Scheme::xavier_gaussian) return std::sqrt(1 / fans.in);
  const bool last = node + 1 == std::ssize(graph.nodes);
  if (scheme == Scheme::he) return last ? classifier_damping * forward : forward;
  if (!std::holds_alternative<FullyConnected>(graph.nodes[node].layer)) return backward;
  return last ? classifier_deviation : hidden_deviation;
}

void draw(std::span<float> values, Distribution distribution, RandomStream random) {
  for (float& value : values) {
    switch (distribution.kind) {
      case Distribution::Kind::constant:
        value = distribution.scale;
        break;
      case Distribution::Kind::normal:
      case Distribution::Kind::whitening:
        value = distribution.scale * random.normal();
        break;
      case Distribution::Kind::uniform:
      case Distribution::Kind::identity:
        value = distribution.scale * (2 * random.uniform() - 1);
        break;
    }
  }
}

/// Makes filter i of a convolution's weights [out, in, k, k] copy channel i.
void pass_channels(std::span<float> weights, const std::vector<int64_t>& dimensions) {
  const int64_t inputs = dimensions[1];
  const int64_t kernel = dimensions[2];
  const int64_t taps = kernel * kernel;
  for (int64_t channel = 0; channel < std::min(dimensions[0], inputs); ++channel) {
    const std::span<float> filter = weights.subspan(channel * inputs * taps, inputs * taps);
    std::ranges::fill(filter, 0.0F);
    filter[channel * taps + kernel / 2 * (kernel + 1)] = 1;
  }
}

void check_whitening(const Graph& graph, const Node& node) {
  const auto* layer = std::get_if<Convolution>(&node.layer);
  if (layer != nullptr && layer->groups == 1 && node.inputs.front() == 0) return;
  refuse(
      "Layer {} of {} cannot start as whitening, which is for an ungrouped convolution of the "
      "input; choose another init.",
      node.name, graph.name);
}

}  // namespace

Initialisation parse_initialisation(std::string_view text) {
  const bool uniform = text.starts_with(uniform_prefix);
  const bool identity = text.starts_with(identity_prefix);
  if (!uniform && !identity && text.find_first_of("0123456789.-+") != 0) {
    return {static_cast<Scheme>(index_of_name(text, scheme_names(), "initialisation"))};
  }
  const std::string_view number = text.substr(uniform || identity ? text.find(':') + 1 : 0);
  const char* end = std::to_address(number.end());
  float scale = -1;
  const auto result = std::from_chars(std::to_address(number.begin()), end, scale);
  if (result.ptr != end || std::isnan(scale) || scale < 0 || scale > largest_scale) {
    refuse("'{}' is not an initialisation; give a name, or a number from 0 to {} such as 0.01.",
           text, largest_scale);
  }
  if (identity) return {Scheme::identity, scale};
  return {uniform ? Scheme::uniform : Scheme::normal, scale};
}

std::string name_of(const Initialisation& init) {
  if (init.scheme == Scheme::normal) return fmt::format("{}", init.scale);
  if (init.scheme == Scheme::uniform) return fmt::format("{}{}", uniform_prefix, init.scale);
  if (init.scheme == Scheme::identity && init.scale > 0) {
    return fmt::format("{}{}", identity_prefix, init.scale);
  }
  return scheme_names()[static_cast<size_t>(init.scheme)];
}

Distribution weight_distribution(const Graph& graph, int node, const Initialisation& init) {
  if (init.scheme == Scheme::normal) return {Distribution::Kind::normal, init.scale};
  if (init.scheme == Scheme::uniform) return {Distribution::Kind::uniform, init.scale};
  if (init.scheme == Scheme::xavier) {
    const Fans fans = fans_of(graph, graph.nodes[node]);
    return {Distribution::Kind::uniform, static_cast<float>(std::sqrt(6 / (fans.in + fans.out)))};
  }
  if (init.scheme == Scheme::identity) {
    const auto* layer = std::get_if<Convolution>(&graph.nodes[node].layer);
    const auto usual = static_cast<float>(1 / std::sqrt(fans_of(graph, graph.nodes[node]).in));
    return {layer != nullptr ? Distribution::Kind::identity : Distribution::Kind::uniform,
            init.scale > 0 ? init.scale : usual};
  }
  const auto deviation = static_cast<float>(deviation_of(graph, node, init.scheme));
  if (init.scheme != Scheme::whitening) return {Distribution::Kind::normal, deviation};
  check_whitening(graph, graph.nodes[node]);
  return {Distribution::Kind::whitening, deviation};
}

ValueSource initial_values(const Graph& graph, uint64_t seed, ThreadPool& pool) {
  return [parameters = graph.parameters, seed, &pool](int index) {
    constexpr int64_t chunk = 1 << 16;  // each has its own stream, so threads do not matter
    const Parameter& parameter = parameters.at(index);
    const int64_t count = parameter.elements();
    std::shared_ptr<std::byte> memory = allocate_pages(count * sizeof(float));
    const std::span values(reinterpret_cast<float*>(memory.get()), count);
    pool.parallel_for(divide_up(count, chunk), [&](int64_t part, int /*worker*/) {
      draw(values.subspan(part * chunk, std::min(chunk, count - part * chunk)), parameter.start,
           RandomStream(seed, Purpose::weights, index, static_cast<uint32_t>(part)));
    });
    if (parameter.start.kind == Distribution::Kind::identity) {
      pass_channels(values, parameter.dimensions);
    }
    return Values{values, std::move(memory)};
  };
}

}  // namespace rectifier::model
