#include "exchange/metadata.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <stdexcept>

#include "base/error.h"
#include "base/files.h"
#include "model/json.h"
#include "model/preprocessing_names.h"

namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;
using model::Json;

constexpr size_t largest_text = 64 << 20;
constexpr int largest_uncropped = 64;

constexpr const char* version_key = "rectifier.onnx_version";
constexpr const char* classes_key = "rectifier.classes";
constexpr const char* preprocessing_key = "rectifier.preprocessing";
constexpr const char* onnx_version = "1";

std::string read_text(const fs::path& path) {
  const MappedFile file(path);
  std::string_view text = file.text();
  if (text.size() > largest_text) {
    refuse("{} is larger than {} MB, the limit; check the path.", path.string(),
           largest_text >> 20);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return std::string(text);
}

/// A list, or an object keyed by index. Keras's entries are lists that end with the name.
std::vector<std::string> names_in(const Json& stored) {
  std::vector<std::string> names;
  for (size_t index = 0; index < stored.size(); ++index) {
    const Json& entry = stored.is_array() ? stored[index] : stored.at(std::to_string(index));
    const Json& name = entry.is_array() ? entry.at(entry.size() - 1) : entry;
    names.push_back(name.is_number() ? name.dump() : name.get<std::string>());
  }
  return names;
}

std::vector<std::string> lines_of(std::string_view text, const fs::path& path) {
  constexpr const char* blanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  std::vector<std::string> lines;
  for (const auto letters : text | std::views::split('\n')) {
    std::string line(letters.begin(), letters.end());
    line.erase(line.find_last_not_of(blanks) + 1).erase(0, line.find_first_not_of(blanks));
    if (line.empty()) {
      refuse("{}, line {}, is empty; give one class a line.", path.string(), lines.size() + 1);
    }
    if (std::ssize(lines) == model::limits::channels) {
      refuse("{} names more than {} classes, the limit.", path.string(), lines.size());
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

/// timm has variants whose tensors have the same names and shapes, such as resnetblur50.
bool is_known_architecture(std::string name) {
  std::erase_if(name, [](char letter) { return letter >= '0' && letter <= '9'; });
  if (name.starts_with("tv_")) name.erase(0, 3);
  return std::set<std::string>{"alexnet", "vgg", "vgg_bn", "resnet", "wide_resnet_", "resnext_xd"}
      .contains(name);
}

/// As timm's evaluation transform does it.
void read_timm_preprocessing(const Json& stored, const std::string& source, TimmConfig& config) {
  const auto input = stored.at("input_size").get<std::array<double, 3>>();
  const auto share = stored.value("crop_pct", 0.875);
  const auto mode = stored.value("crop_mode", "center");
  const auto filter = stored.value("interpolation", "bilinear");
  const auto deviation = stored.at("std").get<Colour>();
  const auto [least, most] = std::minmax(input[1], input[2]);
  if (input[0] != 3 || least < 1 || most > model::limits::side || share < 0.5 || share > 1 ||
      (mode != "center" && mode != "squash") || (filter != "bilinear" && filter != "bicubic") ||
      std::ranges::min(deviation) < 1e-6) {
    refuse(
        "{} asks for a size, crop, filter or std that Rectifier does not have; export it as ONNX.",
        source);
  }
  config.size = {static_cast<int>(input[1]), static_cast<int>(input[2])};
  config.preprocessing = {
      static_cast<int>(config.size.height / share), static_cast<int>(config.size.width / share),
      mode == "squash" ? model::Fit::stretch : model::Fit::crop,
      normalisation_of(stored.at("mean").get<Colour>(), deviation), model::parse_filter(filter)};
}

}  // namespace

model::Normalisation normalisation_of(const Colour& mean, const Colour& deviation) {
  model::Normalisation normalisation;
  for (size_t channel = 0; channel < 3; ++channel) {
    normalisation.mean[channel] = static_cast<float>(255 * mean[channel]);
    normalisation.scale[channel] = static_cast<float>(1 / (255 * deviation[channel]));
  }
  return normalisation;
}

model::Preprocessing torchvision_preprocessing(Shape input) {
  const bool cropped = std::max(input.height, input.width) > largest_uncropped;
  const auto frame = [&](int side) { return cropped ? (side * 256 + 112) / 224 : side; };
  return {frame(input.height), frame(input.width), model::Fit::crop,
          normalisation_of({0.485, 0.456, 0.406}, {0.229, 0.224, 0.225})};
}

std::vector<std::string> numbered_classes(int count) {
  std::vector<std::string> classes;
  for (int index = 0; index < count; ++index) classes.push_back(std::to_string(index));
  return classes;
}

std::vector<std::string> distinct(std::vector<std::string> classes) {
  std::set<std::string> seen;
  for (size_t index = 0; index < classes.size(); ++index) {
    while (!seen.insert(classes[index]).second) classes[index] += fmt::format(" ({})", index);
  }
  return classes;
}

std::vector<std::string> read_classes(const fs::path& path) {
  const std::string text = read_text(path);
  if (text.find('\0') != std::string::npos || Json::parse(model::dump_json(text)) != text) {
    refuse("{} is not UTF-8 text; save it as that.", path.string());
  }
  if (path.extension() != ".json" && !text.starts_with('{') && !Json::accept(text)) {
    return distinct(lines_of(text, path));
  }
  try {
    return distinct(names_in(Json::parse(text)));
  } catch (const Json::exception&) {
    refuse(
        "{} is neither a JSON list of names nor an object with the keys 0, 1...; give one class a "
        "line.",
        path.string());
  }
}

TimmConfig read_timm_config(const fs::path& path, const std::string& source) {
  try {
    const Json stored = Json::parse(read_text(path));
    if (!stored.contains("architecture")) {
      refuse(
          "{} is not in timm's format; choose a model such as hf:timm/resnet50.a1_in1k, or export "
          "it as ONNX.",
          source);
    }
    TimmConfig config{stored.at("architecture").get<std::string>()};
    const bool changed = (stored.contains("model_args") && !stored.at("model_args").empty()) ||
                         stored.value("global_pool", "avg") != "avg";
    if (changed || !is_known_architecture(config.architecture)) {
      refuse(
          "{} is a {}{:.100}, and only plain VGG, ResNet and ResNeXt are read by name; choose one "
          "of those, or export it as ONNX.",
          source, changed ? "changed " : "", config.architecture);
    }
    read_timm_preprocessing(
        stored.contains("pretrained_cfg") ? stored.at("pretrained_cfg") : stored, source, config);
    for (const char* key : {"labels", "label_names"}) {
      if (stored.contains(key)) config.classes = distinct(names_in(stored.at(key)));
    }
    return config;
  } catch (const Json::exception&) {
    refuse("The config.json of {} cannot be read; export the model as ONNX.", source);
  }
}

model::Metadata onnx_metadata(const model::Model& model) {
  const model::Preprocessing& preprocessing = model.preprocessing;
  const Shape input = model.graph.input_shape();
  return {{version_key, onnx_version},
          {classes_key, model::dump_json(model.classes)},
          {preprocessing_key,
           model::dump_json({{"frame", {preprocessing.frame_height, preprocessing.frame_width}},
                             {"fit", model::name_of(preprocessing.fit)},
                             {"filter", model::name_of(preprocessing.filter)},
                             {"crop", {input.height, input.width}}})}};
}

bool is_own_onnx(const model::Metadata& metadata) { return metadata.contains(version_key); }

void read_onnx_metadata(const model::Metadata& metadata, const std::string& path,
                        model::Model& model) {
  if (metadata.at(version_key) != onnx_version) {
    refuse("A later release exported {}; update Rectifier.", path);
  }
  try {
    model.classes = Json::parse(metadata.at(classes_key)).get<std::vector<std::string>>();
    const Json stored = Json::parse(metadata.at(preprocessing_key));
    const auto side = [&](size_t axis, int input) {
      const auto frame = stored.at("frame").at(axis).get<double>();
      if (frame < input || frame > 2 * model::limits::side) throw std::out_of_range("frame");
      return static_cast<int>(frame);
    };
    model.preprocessing.frame_height = side(0, model.graph.input_shape().height);
    model.preprocessing.frame_width = side(1, model.graph.input_shape().width);
    model.preprocessing.fit = model::parse_fit(stored.at("fit").get<std::string>());
    model.preprocessing.filter = model::parse_filter(stored.at("filter").get<std::string>());
    if (std::ssize(model.classes) != model.graph.classes()) throw std::out_of_range("classes");
  } catch (const std::exception&) {
    refuse("The metadata of {} do not fit its graph; export it again.", path);
  }
}

}  // namespace rectifier::exchange
