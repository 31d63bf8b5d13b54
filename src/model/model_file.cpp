#include "model/model_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "model/json.h"
#include "model/network.h"
#include "model/preprocessing_names.h"

namespace rectifier::model {
namespace {

constexpr const char* version_key = "rectifier.format_version";
constexpr const char* network_key = "rectifier.network";
constexpr const char* classes_key = "rectifier.classes";
constexpr const char* preprocessing_key = "rectifier.preprocessing";
constexpr const char* mean_name = "preprocessing.mean";

/// Each slot, with what its tensors' names add to their parameters'.
constexpr std::array<std::pair<SlotValues Model::*, std::string_view>, 3> slots{
    {{&Model::velocities, ".velocity"},
     {&Model::squares, ".squares"},
     {&Model::averages, ".average"}}};

TensorShape shape_of(const Parameter& parameter, std::string_view suffix) {
  return {fmt::format("{}{}", parameter.name, suffix), parameter.dimensions};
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
                 {"fit", name_of(preprocessing.fit)},
                 {"filter", name_of(preprocessing.filter)},
                 {"mean_size", {normalisation.mean_height, normalisation.mean_width}},
                 {"scale", normalisation.scale}});
  return metadata;
}

void check_version(const Metadata& metadata, const std::string& path) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    refuse(
        "{} holds tensors but no Rectifier model; convert it with: rectifier import {} --out "
        "model.safetensors",
        path, path);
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
  const Json stored = parse_json(file.metadata().at(preprocessing_key), file.name());
  const auto side = [&](const char* key, size_t axis) {
    return static_cast<int>(std::clamp<double>(stored.at(key).at(axis), 0, INT32_MAX));
  };
  Normalisation normalisation{{}, side("mean_size", 0), side("mean_size", 1), stored.at("scale")};
  const Values mean = file.values(mean_shape(normalisation));
  normalisation.mean.assign(mean.numbers.begin(), mean.numbers.end());
  return {side("frame", 0), side("frame", 1), parse_fit(stored.at("fit").get<std::string>()),
          std::move(normalisation), parse_filter(stored.value("filter", "bilinear"))};
}

/// The weights, which must all be there, or with a suffix what the file has of a slot. Every tensor
/// is checked now, so that a damaged file is refused before any work.
SlotValues read_tensors(const SafetensorsFile& file, const Graph& graph, std::string_view suffix) {
  std::vector<int> present;
  std::map<int, Values> tensors;
  for (int index = 0; index < std::ssize(graph.parameters); ++index) {
    const TensorShape shape = shape_of(graph.parameters[index], suffix);
    if (!suffix.empty() && !file.tensors().contains(shape.name)) continue;
    present.push_back(index);
    tensors[index] = file.values(shape);
  }
  return {present, [tensors = std::move(tensors)](int index) { return tensors.at(index); }};
}

Model read_model(const SafetensorsFile& file, const std::string& path) {
  const Metadata& metadata = file.metadata();
  Model model{parse_network(metadata.at(network_key), "The network in " + path).graph,
              parse_json(metadata.at(classes_key), path).get<std::vector<std::string>>(),
              read_preprocessing(file)};
  model.weights = read_tensors(file, model.graph, "").values;
  for (const auto& [slot, suffix] : slots) model.*slot = read_tensors(file, model.graph, suffix);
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
  const ValueSource mean = [&](int /*index*/) { return Values{normalisation.mean, nullptr}; };
  std::vector<TensorShape> shapes{mean_shape(normalisation)};
  std::vector<std::pair<const ValueSource*, int>> sources{{&mean, 0}};
  const auto add = [&](const ValueSource& source, int index, std::string_view suffix) {
    shapes.push_back(shape_of(model.graph.parameters.at(index), suffix));
    sources.emplace_back(&source, index);
  };
  for (int index = 0; index < std::ssize(model.graph.parameters); ++index) {
    add(model.weights, index, "");
  }
  for (const auto& [slot, suffix] : slots) {
    for (const int index : (model.*slot).parameters) add((model.*slot).values, index, suffix);
  }
  write_safetensors(path, metadata_of(model), shapes,
                    [&](int tensor) { return (*sources[tensor].first)(sources[tensor].second); });
}

Model load_model(const std::filesystem::path& path) {
  if (path.string().starts_with("hf:") && !std::filesystem::exists(path)) {
    refuse("{0} is a model on the hub; fetch it with: rectifier import {0} --out model.safetensors",
           path.string());
  }
  return load_model(SafetensorsFile(path));
}

bool holds_model(const SafetensorsFile& file) { return file.metadata().contains(version_key); }

Model load_model(const SafetensorsFile& file) {
  check_version(file.metadata(), file.name());
  std::string problem;
  try {
    Model model = read_model(file, file.name());
    problem = inconsistency(model);
    if (problem.empty()) return model;
  } catch (const Json::exception&) {
    problem = "its metadata cannot be read";
  } catch (const std::out_of_range&) {
    problem = "its metadata are incomplete";
  }
  refuse("{} is damaged ({}); copy it again.", file.name(), problem);
}

}  // namespace rectifier::model
