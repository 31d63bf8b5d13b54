#include "exchange/import.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "exchange/hub.h"
#include "exchange/metadata.h"
#include "exchange/onnx_import.h"
#include "exchange/state_dict.h"

namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;

constexpr const char* config_name = "config.json";
constexpr const char* weights_name = "model.safetensors";
constexpr const char* run_model_name = "best.safetensors";

constexpr std::string_view conversion =
    "python -c \"import sys, torch, safetensors.torch as s; "
    "s.save_file(torch.load(sys.argv[1], 'cpu', weights_only=True), sys.argv[2])\" IN "
    "OUT.safetensors";

template <class Value>
void refuse_hint(const std::optional<Value>& hint, std::string_view option,
                 const std::string& source) {
  if (hint) refuse("{} would do nothing for {}; leave it out.", option, source);
}

void refuse_hints(const Hints& hints, const std::string& source) {
  refuse_hint(hints.network, "--model", source);
  refuse_hint(hints.pixels, "--pixels", source);
}

/// Told by its first bytes. Refuses what is surely neither that nor ONNX.
bool is_safetensors(const std::string& path) {
  const MappedFile file(path);
  const std::string_view bytes = file.text();
  if (bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) return true;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with('\x80')) {
    refuse(
        "{} is a pickle or an archive, which could run code and is never loaded; convert a state "
        "dict with: {}",
        path, conversion);
  }
  if (bytes.starts_with("version https://git-lfs")) {
    refuse("{} is only a pointer to a file in Git LFS; fetch that with: git lfs pull", path);
  }
  return false;
}

model::Model import_timm(const TimmConfig& config, const fs::path& weights,
                         const std::string& source, Observer& observer) {
  model::Model model =
      read_state_dict(model::SafetensorsFile(weights), std::nullopt, config.size, observer);
  model.graph.name = config.architecture;
  model.preprocessing = config.preprocessing;
  model.classes = config.classes.empty() ? numbered_classes(model.graph.classes()) : config.classes;
  if (std::ssize(model.classes) != model.graph.classes()) {
    refuse("The config.json of {} names {} classes for {} outputs; import its {} alone.", source,
           model.classes.size(), model.graph.classes(), weights_name);
  }
  return model;
}

/// The small config comes first, so that a network that we lack costs no download.
model::Model import_from_hub(const std::string& source, Observer& observer) {
  HubRepository repository(source);
  const std::optional<fs::path> config_file = repository.fetch(config_name, observer);
  if (!config_file)
    refuse("{} has no {}; download its ONNX or safetensors file, and give that.", source,
           config_name);
  const TimmConfig config = read_timm_config(*config_file, source);
  const std::optional<fs::path> weights = repository.fetch(weights_name, observer);
  if (!weights) {
    refuse("{} has no {}, and a pickle is never loaded; download one and convert it with: {}",
           source, weights_name, conversion);
  }
  return import_timm(config, *weights, source, observer);
}

model::Model import_safetensors(const fs::path& path, const Hints& hints, Observer& observer) {
  const model::SafetensorsFile file(path);
  if (model::holds_model(file)) {
    refuse_hints(hints, file.name());
    return model::load_model(file);
  }
  refuse_hint(hints.pixels, "--pixels", file.name());
  const fs::path config = path.parent_path() / config_name;
  if (!hints.network && path.filename() == weights_name && fs::exists(config)) {
    return import_timm(read_timm_config(config, file.name()), path, file.name(), observer);
  }
  model::Model model = read_state_dict(file, hints.network, hints.size, observer);
  model.classes = numbered_classes(model.graph.classes());
  model.preprocessing = torchvision_preprocessing(model.graph.input_shape());
  observer.notice(fmt::format(
      "{} does not say what it takes, so it gets torchvision's preprocessing.", file.name()));
  return model;
}

model::Model import_any(const std::string& source, const Hints& hints, Observer& observer) {
  if (names_hub_model(source)) {
    refuse_hints(hints, source);
    return import_from_hub(source, observer);
  }
  if (std::error_code ignored; fs::is_directory(source, ignored)) {
    for (const char* name : {run_model_name, weights_name}) {
      const fs::path file = fs::path(source) / name;
      if (fs::exists(file)) return import_safetensors(file, hints, observer);
    }
    refuse("{} holds neither {} nor {}; give a file.", source, run_model_name, weights_name);
  }
  if (is_safetensors(source)) return import_safetensors(source, hints, observer);
  refuse_hint(hints.network, "--model", source);
  return import_onnx(source, hints, observer);
}

/// The frame keeps its proportion to the input.
void resize(model::Model& model, model::Size size, const std::string& source) {
  const Shape before = model.graph.input_shape();
  if (size == model::Size{before.height, before.width}) return;
  model::Graph graph = model::resized(model.graph, size);
  model::Preprocessing& preprocessing = model.preprocessing;
  const auto dimensions = &model::Parameter::dimensions;
  if (preprocessing.normalisation.mean.size() > 3 ||
      !std::ranges::equal(graph.parameters, model.graph.parameters, {}, dimensions, dimensions)) {
    refuse("The weights of {} suit only {} x {} pixels; leave out --size.", source, before.height,
           before.width);
  }
  const auto frame = [](int side, int from, int to) {
    return std::min(side * to / from, 2 * model::limits::side);
  };
  preprocessing.frame_height = frame(preprocessing.frame_height, before.height, size.height);
  preprocessing.frame_width = frame(preprocessing.frame_width, before.width, size.width);
  model.graph = std::move(graph);
}

}  // namespace

model::Model import_model(const std::string& source, Observer& observer, const Hints& hints) {
  model::Model model = import_any(source, hints, observer);
  if (hints.size) resize(model, *hints.size, source);
  return model;
}

}  // namespace rectifier::exchange
