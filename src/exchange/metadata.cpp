#include "exchange/metadata.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "base/error.h"
#include "exchange/onnx_forms.h"
#include "exchange/text_files.h"
#include "model/json.h"
#include "model/preprocessing_names.h"

namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;
using model::Json;

constexpr int largest_uncropped = 64;

constexpr const char* version_key = "rectifier.onnx_version";
constexpr const char* classes_key = "rectifier.classes";
constexpr const char* preprocessing_key = "rectifier.preprocessing";
constexpr const char* mean_key = "rectifier.mean_image";
constexpr const char* onnx_version = "1";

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

/// A side of something that the input is cropped from.
int side_in(const Json& stored, int input) {
  const auto side = stored.get<double>();
  if (side < input || side > 2 * model::limits::side) throw std::out_of_range("side");
  return static_cast<int>(side);
}

[[noreturn]] void refuse_metadata(const std::string& path) {
  refuse("The metadata of {} do not fit its graph; export it again.", path);
}

std::string to_base64(const std::vector<float>& numbers) {
  const size_t bytes = numbers.size() * sizeof(float);
  std::vector<unsigned char> text(divide_up<size_t>(bytes, 3) * 4 + 1);
  EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(numbers.data()),
                  static_cast<int>(bytes));
  return {text.begin(), text.end() - 1};
}

/// Whole pixels leave no padding. Empty if the text is not Base64.
std::vector<float> from_base64(const std::string& text) {
  std::vector<float> numbers(text.size() / 4 + 1);
  const int bytes = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(numbers.data()),
                                    reinterpret_cast<const unsigned char*>(text.data()),
                                    static_cast<int>(text.size()));
  numbers.resize(std::max(bytes, 0) / sizeof(float));
  return numbers;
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

TimmConfig read_timm_config(const fs::path& path, const std::string& source) {
  try {
    const Json stored = model::parse_json(read_text(path), path.native());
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
      if (stored.contains(key)) config.classes = classes_in_json(stored.at(key));
    }
    return config;
  } catch (const Json::exception&) {
    refuse("The config.json of {} cannot be read; export the model as ONNX.", source);
  }
}

model::Metadata onnx_metadata(const model::Model& model) {
  const model::Preprocessing& preprocessing = model.preprocessing;
  const Shape input = model.graph.input_shape();
  model::Metadata metadata{
      {version_key, onnx_version},
      {classes_key, model::dump_json(model.classes)},
      {preprocessing_key,
       model::dump_json({{"frame", {preprocessing.frame_height, preprocessing.frame_width}},
                         {"fit", model::name_of(preprocessing.fit)},
                         {"filter", model::name_of(preprocessing.filter)},
                         {"crop", {input.height, input.width}}})}};
  const model::Normalisation& normalisation = preprocessing.normalisation;
  if (normalisation.mean.size() > 3) {
    metadata[mean_key] =
        model::dump_json({{"size", {normalisation.mean_height, normalisation.mean_width}},
                          {"values", to_base64(normalisation.mean)}});
  }
  return metadata;
}

bool is_own_onnx(const model::Metadata& metadata) { return metadata.contains(version_key); }

void read_onnx_metadata(const model::Metadata& metadata, const std::string& path,
                        model::Model& model) {
  if (metadata.at(version_key) != onnx_version) {
    refuse("A later release exported {}; update Rectifier.", path);
  }
  try {
    model.classes =
        model::parse_json(metadata.at(classes_key), path).get<std::vector<std::string>>();
    const Json stored = model::parse_json(metadata.at(preprocessing_key), path);
    const Json& frame = stored.at("frame");
    model.preprocessing.frame_height = side_in(frame.at(0), model.graph.input_shape().height);
    model.preprocessing.frame_width = side_in(frame.at(1), model.graph.input_shape().width);
    model.preprocessing.fit = model::parse_fit(stored.at("fit").get<std::string>());
    model.preprocessing.filter = model::parse_filter(stored.at("filter").get<std::string>());
    if (std::ssize(model.classes) != model.graph.classes()) throw std::out_of_range("classes");
  } catch (const std::exception&) {
    refuse_metadata(path);
  }
}

void restore_mean_image(const model::Metadata& metadata, const std::string& path,
                        model::Model& model) {
  if (!metadata.contains(mean_key)) return;
  model::Normalisation& normalisation = model.preprocessing.normalisation;
  model::Normalisation whole{.scale = normalisation.scale};
  try {
    const Json stored = model::parse_json(metadata.at(mean_key), path);
    whole.mean_height = side_in(stored.at("size").at(0), model.graph.input_shape().height);
    whole.mean_width = side_in(stored.at("size").at(1), model.graph.input_shape().width);
    whole.mean = from_base64(stored.at("values"));
  } catch (const std::exception&) {
    refuse_metadata(path);
  }
  if (std::ssize(whole.mean) != int64_t{3} * whole.mean_height * whole.mean_width ||
      !std::ranges::all_of(whole.mean, [](float value) { return std::isfinite(value); })) {
    refuse_metadata(path);
  }
  // If a tool has changed the graph, the graph counts.
  const auto centre = [&](const model::Normalisation& of) {
    return central_mean(of, model.graph.input_shape(), model.preprocessing.filter);
  };
  const auto close = [](float one, float other) { return std::abs(one - other) < 1e-5F; };
  if (std::ranges::equal(centre(whole), centre(normalisation), close)) {
    normalisation = std::move(whole);
  }
}

}  // namespace rectifier::exchange
