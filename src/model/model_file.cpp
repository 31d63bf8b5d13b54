#include "model/model_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "model/json.h"
#include "model/network.h"

namespace rectifier::model {
namespace {

constexpr const char* version_key = "rectifier.format_version";
constexpr const char* network_key = "rectifier.network";
constexpr const char* classes_key = "rectifier.classes";
constexpr const char* preprocessing_key = "rectifier.preprocessing";
constexpr const char* mean_name = "preprocessing.mean";
constexpr std::string_view velocity_suffix = ".velocity";

/// In the order of Fit.
constexpr std::array<std::string_view, 3> fit_names{"crop", "pad", "stretch"};

std::vector<TensorShape> tensor_shapes(const Graph& graph, std::string_view suffix = "") {
  std::vector<TensorShape> shapes;
  shapes.reserve(graph.parameters.size());
  for (const Parameter& parameter : graph.parameters) {
    shapes.push_back({fmt::format("{}{}", parameter.name, suffix), parameter.dimensions});
  }
  return shapes;
}

TensorShape mean_shape(const Normalisation& normalisation) {
  return {mean_name, {normalisation.mean_height, normalisation.mean_width, 3}};
}

/// What is wrong with a model whose parts do not fit together; empty if nothing is.
std::string inconsistency(const Model& model) {
  if (std::ssize(model.classes) != model.graph.classes()) {
    return fmt::format("it names {} classes for {} outputs", model.classes.size(),
                       model.graph.classes());
  }
  const Shape input = model.graph.input_shape();
  const auto covers_input = [&](int height, int width) {
    return height >= input.height && width >= input.width &&
           std::max(height, width) <= 2 * limits::side;
  };
  if (!covers_input(model.preprocessing.frame_height, model.preprocessing.frame_width)) {
    return "its frame does not fit its input";
  }
  const auto& [mean, height, width, scale] = model.preprocessing.normalisation;
  if ((height != 1 || width != 1) && !covers_input(height, width)) {
    return "its mean image does not fit its input";
  }
  const auto finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(mean, finite) || !std::ranges::all_of(scale, finite)) {
    return "its mean or scale is not finite";
  }
  return "";
}

Metadata metadata_of(const Model& model) {
  const Preprocessing& preprocessing = model.preprocessing;
  const Normalisation& normalisation = preprocessing.normalisation;
  Metadata metadata = model.extra;
  metadata[version_key] = std::to_string(Model::format_version);
  metadata[network_key] = to_toml(model.graph);
  metadata[classes_key] = dump_json(model.classes);
  metadata[preprocessing_key] =
      dump_json({{"frame", {preprocessing.frame_height, preprocessing.frame_width}},
                 {"fit", fit_names[static_cast<size_t>(preprocessing.fit)]},
                 {"mean_size", {normalisation.mean_height, normalisation.mean_width}},
                 {"scale", normalisation.scale}});
  return metadata;
}

void check_version(const Metadata& metadata, const std::string& path) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    refuse("{} holds tensors but no Rectifier model; give a file that training wrote.", path);
  }
  const std::string& text = found->second;
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version < 1 || version > Model::format_version) {
    refuse("{} has model format {:.20}, and this release reads up to {}; update Rectifier.", path,
           text, Model::format_version);
  }
}

/// Throws std::out_of_range or a JSON error if a part is missing.
Preprocessing read_preprocessing(const SafetensorsFile& file) {
  const Json stored = Json::parse(file.metadata().at(preprocessing_key));
  const auto side = [&](const char* key, size_t axis) {
    return static_cast<int>(std::clamp<double>(stored.at(key).at(axis), 0, INT32_MAX));
  };
  const auto* fit = std::ranges::find(fit_names, stored.at("fit").get<std::string>());
  if (fit == fit_names.end()) throw std::out_of_range("fit");
  Normalisation normalisation{{}, side("mean_size", 0), side("mean_size", 1), stored.at("scale")};
  const Values mean = file.values(mean_shape(normalisation));
  normalisation.mean.assign(mean.numbers.begin(), mean.numbers.end());
  return {side("frame", 0), side("frame", 1), static_cast<Fit>(fit - fit_names.begin()),
          std::move(normalisation)};
}

/// Every tensor is checked now, so that a damaged file is refused before any work.
ValueSource source_of(const SafetensorsFile& file, const std::vector<TensorShape>& shapes) {
  std::vector<Values> tensors;
  tensors.reserve(shapes.size());
  for (const TensorShape& shape : shapes) tensors.push_back(file.values(shape));
  return [tensors = std::move(tensors)](int index) { return tensors.at(index); };
}

Model read_model(const SafetensorsFile& file, const std::string& path) {
  const Metadata& metadata = file.metadata();
  Model model{parse_network(metadata.at(network_key), "The network in " + path).graph,
              Json::parse(metadata.at(classes_key)).get<std::vector<std::string>>(),
              read_preprocessing(file)};
  model.weights = source_of(file, tensor_shapes(model.graph));
  const std::vector<TensorShape> velocities = tensor_shapes(model.graph, velocity_suffix);
  if (file.tensors().contains(velocities.front().name)) {
    model.velocities = source_of(file, velocities);
  }
  model.extra = metadata;
  for (const char* key : {version_key, network_key, classes_key, preprocessing_key}) {
    model.extra.erase(key);
  }
  return model;
}

}  // namespace

void save_model(const std::filesystem::path& path, const Model& model) {
  if (const std::string problem = inconsistency(model); !problem.empty()) {
    fail("The model for {} cannot be saved: {}.", path.string(), problem);
  }
  const Normalisation& normalisation = model.preprocessing.normalisation;
  std::vector<TensorShape> shapes = tensor_shapes(model.graph);
  const auto count = static_cast<int>(shapes.size());
  shapes.push_back(mean_shape(normalisation));
  if (model.velocities) {
    std::ranges::move(tensor_shapes(model.graph, velocity_suffix), std::back_inserter(shapes));
  }
  write_safetensors(path, metadata_of(model), shapes, [&](int index) {
    if (index == count) return Values{normalisation.mean, nullptr};
    return index < count ? model.weights(index) : model.velocities(index - count - 1);
  });
}

Model load_model(const std::filesystem::path& path) {
  const SafetensorsFile file(path);
  check_version(file.metadata(), path.string());
  std::string problem;
  try {
    Model model = read_model(file, path.string());
    problem = inconsistency(model);
    if (problem.empty()) return model;
  } catch (const Json::exception&) {
    problem = "its metadata cannot be read";
  } catch (const std::out_of_range&) {
    problem = "its metadata are incomplete";
  }
  refuse("{} is damaged ({}); copy it again.", path.string(), problem);
}

}  // namespace rectifier::model
