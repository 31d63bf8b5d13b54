// The words for sizes, activations and layers, in files and on the command line.
#include "model/layer_names.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/names.h"
#include "base/overloaded.h"
#include "model/network.h"

namespace rectifier::model {
namespace {

struct NamedActivation {
  std::string_view name;
  Activation activation;
};

constexpr std::array<NamedActivation, 7> activations{{
    {"relu", {ActivationKind::relu}},
    {"leaky-relu", {ActivationKind::leaky_relu, 0.01F}},
    {"prelu", {ActivationKind::prelu, 0.25F}},
    {"prelu-shared", {ActivationKind::prelu, 0.25F, true}},
    {"tanh", {ActivationKind::tanh}},
    {"sigmoid", {ActivationKind::sigmoid}},
    {"none", {ActivationKind::identity}},
}};

}  // namespace

std::vector<std::string> with_activation_names(std::vector<std::string> names) {
  for (const NamedActivation& entry : activations) names.emplace_back(entry.name);
  return names;
}

Size parse_size(std::string_view text) {
  const auto side = [&](std::string_view digits) {
    int value = 0;
    const char* end = std::to_address(digits.end());
    const auto result = std::from_chars(std::to_address(digits.begin()), end, value);
    if (result.ptr != end || value < 1 || value > limits::side) {
      refuse("'{}' is not a size; give 1 to {} pixels, as in 224, or height x width, as in 96x128.",
             text, limits::side);
    }
    return value;
  };
  const size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos) return {side(text), side(text)};
  return {side(text.substr(0, cross)), side(text.substr(cross + 1))};
}

Activation parse_activation(std::string_view name) {
  return activations[index_of_name(name, with_activation_names(), "activation")].activation;
}

std::string name_of(const Activation& activation) {
  const bool shared = activation.shared && activation.kind == ActivationKind::prelu;
  const auto same = [&](const NamedActivation& entry) {
    return entry.activation.kind == activation.kind && entry.activation.shared == shared;
  };
  return std::string(std::ranges::find_if(activations, same)->name);
}

std::string type_name(const Layer& layer) {
  return std::visit<std::string>(
      Overloaded{
          [](const Input&) { return "input"; },
          [](const Convolution&) { return "conv"; },
          [](const LocallyConnected&) { return "local"; },
          [](const FullyConnected&) { return "fc"; },
          [](const Activation& activation) { return name_of(activation); },
          [](const Lrn&) { return "lrn"; },
          [](const Pool& pool) { return pool.kind == PoolKind::max ? "max-pool" : "avg-pool"; },
          [](const GlobalPool& pool) {
            return pool.kind == PoolKind::max ? "global-max-pool" : "global-avg-pool";
          },
          [](const BatchNorm&) { return "batch-norm"; },
          [](const Add&) { return "add"; },
          [](const Spp&) { return "spp"; },
          [](const Dropout&) { return "dropout"; },
      },
      layer);
}

}  // namespace rectifier::model
