#include "exchange/state_dict.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "exchange/numbers.h"

namespace rectifier::exchange {
namespace {

/// A module's tensors by the last part of their names: "weight", "running_mean".
using Module = std::map<std::string, Tensor>;
using Modules = std::map<std::string, Module>;

Tensor tensor_of(const std::shared_ptr<const model::SafetensorsFile>& file,
                 const std::string& name) {
  static const std::map<std::string, DataType> types{{"F32", DataType::f32},
                                                     {"F16", DataType::f16},
                                                     {"BF16", DataType::bf16},
                                                     {"F64", DataType::f64}};
  const model::SafetensorsFile::Tensor& stored = file->tensors().at(name);
  const auto type = types.find(stored.type);
  if (type == types.end()) {
    refuse("Tensor {} in {} is {}; give weights in floating point.", name, file->name(),
           stored.type);
  }
  const int64_t elements = elements_of(stored.dimensions);
  if (elements < 1 || stored.bytes.size() != elements * size_of(type->second)) {
    refuse("{} is damaged (tensor {} does not fill its shape); copy it again.", file->name(), name);
  }
  return {stored.dimensions, type->second, stored.bytes, file};
}

Modules read_modules(const model::SafetensorsFile& file) {
  if (std::ssize(file.tensors()) > 5 * model::limits::nodes) {
    refuse("{} has tensors for more than {} layers, the limit.", file.name(), model::limits::nodes);
  }
  const auto kept = std::make_shared<const model::SafetensorsFile>(file);
  Modules modules;
  for (const auto& [whole_name, stored] : file.tensors()) {
    std::string_view name = whole_name;
    // What DataParallel, torch.compile and Lightning put before every name.
    while (name.starts_with("module.") || name.starts_with("_orig_mod.") ||
           name.starts_with("model.")) {
      name.remove_prefix(name.find('.') + 1);
    }
    if (name.ends_with(".num_batches_tracked")) continue;
    const size_t dot = name.rfind('.');
    Module& module = modules[std::string(name.substr(0, dot))];
    if (!module.emplace(name.substr(dot + 1), tensor_of(kept, whole_name)).second) {
      refuse("{} holds {} of two networks; save one of them.", file.name(), name);
    }
  }
  return modules;
}

/// Where a module comes in the network, if its name tells: conv2 is before bn2, and that before
/// downsample.
using Place = std::vector<std::tuple<int, int, bool>>;

std::optional<Place> place_of(std::string_view name) {
  static const std::map<std::string_view, int> stages{
      {"", 0},           {"conv", 0},       {"bn", 0}, {"features", 0},   {"layer", 1},
      {"downsample", 1}, {"pre_logits", 2}, {"fc", 3}, {"classifier", 4}, {"head", 4}};
  Place place;
  for (const auto letters : name | std::views::split('.')) {
    const std::string_view part(letters.begin(), letters.end());
    const std::string_view word = part.substr(0, part.find_last_not_of("0123456789") + 1);
    const auto stage = stages.find(word);
    if (stage == stages.end()) return std::nullopt;
    int number = 0;
    std::from_chars(part.data() + word.size(), part.data() + part.size(), number);
    place.emplace_back(stage->second, number, word != "conv");
  }
  return place;
}

/// The modules' names in running order; none if a name does not tell its place.
std::vector<std::string> running_order(const Modules& modules) {
  std::multimap<Place, std::string> places;
  for (const auto& [name, module] : modules) {
    const std::optional<Place> place = place_of(name);
    if (!place) return {};
    places.emplace(*place, name);
  }
  const auto names = places | std::views::values;
  return {names.begin(), names.end()};
}

/// Writes the TOML of the network that torchvision's or timm's names and shapes stand for.
class Recogniser {
 public:
  explicit Recogniser(const Modules& modules) : modules_(modules) {}

  struct Found {
    std::string name;
    std::string layers;  ///< all before the classifier; empty for the preset of that name
  };

  std::optional<Found> recognise() const {
    if (side("layer1.0.conv1", 0) > 0 && side("conv1", 2) == 7) return resnet();
    if (side("features.0", 2) == 11) return Found{"alexnet-owt"};
    if (side("features.0", 2) == 3) return vgg();
    return std::nullopt;
  }

  /// One dimension of a module's weights; 0 if there is none.
  int64_t side(const std::string& name, size_t axis) const {
    const auto module = modules_.find(name);
    if (module == modules_.end() || !module->second.contains("weight")) return 0;
    const Dimensions& dimensions = module->second.at("weight").dimensions;
    return axis < dimensions.size() ? dimensions[axis] : 0;
  }

 private:
  std::string convolution(const std::string& name, int stride, bool normalised,
                          int64_t groups = 1) const {
    return fmt::format(
        "{{ type = 'conv', channels = {}, kernel = {}, stride = {}, pad = {}, groups = {}, norm = "
        "{}, biased = {} }},\n",
        side(name, 0), side(name, 2), stride, side(name, 2) / 2, groups, normalised,
        modules_.at(name).contains("bias"));
  }

  Found resnet() const {
    std::string layers =
        convolution("conv1", 2, true) + "{ type = 'max-pool', size = 3, stride = 2, pad = 1 },\n";
    int depth = 2;
    for (int stage = 1; side(fmt::format("layer{}.0.conv1", stage), 0) > 0; ++stage) {
      int blocks = 1;
      while (side(fmt::format("layer{}.{}.conv1", stage, blocks), 0) > 0) ++blocks;
      layers += fmt::format("{{ type = 'residual', name = 'stage{}', repeat = {}, layers = [\n",
                            stage, blocks);
      int stride = stage > 1 ? 2 : 1;
      for (int layer = 1;; ++layer) {
        const std::string name = fmt::format("layer{}.0.conv{}", stage, layer);
        if (side(name, 2) == 0) break;
        const int64_t inputs = side(fmt::format("layer{}.0.conv{}", stage, layer - 1), 0);
        // The first 3 x 3 convolution has the block's stride.
        layers += convolution(name, side(name, 2) > 1 ? std::exchange(stride, 1) : 1, true,
                              std::max<int64_t>(inputs / side(name, 1), 1));
        depth += blocks;
      }
      layers += "] },\n";
    }
    return {fmt::format("resnet{}", depth), layers + "{ type = 'global-avg-pool' },\n"};
  }

  /// `features` numbers a convolution, its batch norm if any, its ReLU, and any pool after them.
  Found vgg() const {
    const auto feature = [](int number) { return fmt::format("features.{}", number); };
    const bool normalised = modules_.contains(feature(1));
    std::string layers;
    int depth = 1;
    for (int number = 0; side(feature(number), 2) > 0; ++depth) {
      layers += convolution(feature(number), 1, normalised);
      number += normalised ? 3 : 2;
      if (side(feature(number), 2) > 0) continue;
      layers += "{ type = 'max-pool', size = 2 },\n";
      ++number;
    }
    for (const char* name : {"classifier.0", "classifier.3", "pre_logits.fc1", "pre_logits.fc2"}) {
      if (side(name, 0) == 0) continue;
      layers += fmt::format("{{ type = 'fc', units = {}, dropout = 0.5 }},\n", side(name, 0));
      ++depth;
    }
    return {fmt::format("vgg{}{}", depth, normalised ? "_bn" : ""), layers};
  }

  const Modules& modules_;
};

int classes_in(const Modules& modules, const std::string& classifier) {
  return static_cast<int>(std::max<int64_t>(Recogniser(modules).side(classifier, 0), 1));
}

/// The graph's layers that have parameters.
std::vector<const model::Node*> holders(const model::Graph& graph) {
  std::vector<const model::Node*> nodes;
  for (const model::Node& node : graph.nodes) {
    if (!node.parameters.empty()) nodes.push_back(&node);
  }
  return nodes;
}

/// timm has VGG's hidden fc layers as convolutions.
bool fits(const Tensor& tensor, const model::Parameter& parameter) {
  const Dimensions& wanted = parameter.dimensions;
  return tensor.dimensions == wanted || (wanted.size() == 2 && tensor.dimensions.size() == 4 &&
                                         tensor.dimensions[0] == wanted[0] &&
                                         elements_of(tensor.dimensions) == parameter.elements());
}

/// Gives each layer with parameters the next of the modules that `order` names. Every tensor must
/// find its place.
model::Model fill(model::Graph graph, const Modules& modules, const std::vector<std::string>& order,
                  const std::string& path) {
  const auto mismatch = [&](const std::string& reason) {
    refuse(
        "{} does not fit {} ({}); give the network that it was trained as with --model, or export "
        "it as ONNX.",
        path, graph.name, reason);
  };
  const std::vector<const model::Node*> nodes = holders(graph);
  std::vector<Tensor> tensors;
  for (size_t index = 0; index < std::min(nodes.size(), order.size()); ++index) {
    Module module = modules.at(order[index]);
    for (const int number : nodes[index]->parameters) {
      const model::Parameter& parameter = graph.parameters[number];
      const std::string part = parameter.name.substr(parameter.name.rfind('.') + 1);
      const auto found = module.extract(part);
      if (!found) mismatch(fmt::format("{} has no {} for {}", order[index], part, parameter.name));
      if (!fits(found.mapped(), parameter)) {
        mismatch(fmt::format("{}.{} is {}, and {} is {}", order[index], part,
                             found.mapped().dimensions, parameter.name, parameter.dimensions));
      }
      tensors.push_back(found.mapped());
    }
    if (!module.empty())
      mismatch(fmt::format("{}.{} has no place", order[index], module.begin()->first));
  }
  if (nodes.size() != modules.size()) {
    mismatch(fmt::format("it has {} layers with parameters, not {}", modules.size(), nodes.size()));
  }
  return {.graph = std::move(graph), .weights = [tensors = std::move(tensors)](int index) {
            return tensors.at(index).floats();
          }};
}

model::Model fill_network(const std::string& network, std::optional<model::Size> size,
                          const Modules& modules, std::vector<std::string> order,
                          const std::string& path) {
  const model::Graph plain = model::load_network(network, {.size = size}).graph;
  std::vector<std::string> own;
  for (const model::Node* node : holders(plain)) own.push_back(node->name);
  const auto missing =
      std::ranges::find_if(own, [&](const auto& name) { return !modules.contains(name); });
  if (missing == own.end()) {
    order = own;
  } else if (order.empty()) {
    refuse(
        "{} has no tensors named after layer {} of {}; rename them, or export the network as ONNX.",
        path, *missing, plain.name);
  }
  const model::Overrides overrides{.size = size, .classes = classes_in(modules, order.back())};
  return fill(model::load_network(network, overrides).graph, modules, order, path);
}

}  // namespace

model::Model read_state_dict(const model::SafetensorsFile& file,
                             const std::optional<std::string>& network,
                             std::optional<model::Size> size, Observer& observer) {
  const Modules modules = read_modules(file);
  const std::vector<std::string> order = running_order(modules);
  const auto found = order.empty() ? std::nullopt : Recogniser(modules).recognise();
  // torchvision's alexnet is alexnet-owt here, and its vgg16_bn has no preset.
  const auto means_found = [&](const std::string& name) {
    return found &&
           (found->name == name || found->name == name + "-owt" || found->name == name + "_bn");
  };
  if (network && !means_found(*network))
    return fill_network(*network, size, modules, order, file.name());
  if (!found) {
    refuse(
        "The names in {} are not torchvision's or timm's for AlexNet, VGG or ResNet; give its "
        "network with --model, or export it as ONNX.",
        file.name());
  }
  if (network && *network != found->name) {
    observer.notice(fmt::format("{} holds the form of {} that is {} here.", file.name(), *network,
                                found->name));
  }
  if (found->layers.empty()) return fill_network(found->name, size, modules, order, file.name());
  const std::string toml = fmt::format("name = '{}'\nlayers = [\n{}{{ type = 'classifier' }}]",
                                       found->name, found->layers);
  const model::Overrides overrides{.size = size, .classes = classes_in(modules, order.back())};
  return fill(model::parse_network(toml, "The network of " + file.name(), overrides).graph, modules,
              order, file.name());
}

}  // namespace rectifier::exchange
