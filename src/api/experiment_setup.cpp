#include "api/experiment_setup.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "base/files.h"
#include "data/file_names.h"
#include "data/framing.h"
#include "evaluate/views.h"
#include "model/toml_table.h"
#include "reproduce/theory.h"
#include "train/recipe_keys.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;
using reproduce::Variant;
using Kind = Variant::Kind;

/// What dense testing costs for each input's area of picture, with the mirror and the windows.
constexpr double dense_passes = 6;

/// Recipes name networks by their files, and a refused experiment must leave nothing behind.
class ScratchFolder {
 public:
  ScratchFolder() : path_((fs::temp_directory_path() / "rectifier-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) {
      fail("Cannot make {}; set TMPDIR to a folder that can be written to.", path_);
    }
  }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

int short_side(data::Size size) { return std::min(size.height, size.width); }

double validation_images(const Setup& setup, const ExperimentData& data) {
  if (data.validation_images > 0) return static_cast<double>(data.validation_images);
  return setup.recipe.validation_share * static_cast<double>(data.facts.images);
}

std::vector<std::string> signature_of(const Setup& setup, const ExperimentData& data) {
  std::vector<std::string> lines{"data = " + data.fingerprint,
                                 "network = " + fingerprint(model::to_toml(setup.graph))};
  for (const auto& [key, value] : train::toml_values(setup.recipe)) {
    if (key != "model" && !key.starts_with("checkpoint_")) lines.push_back(key + " = " + value);
  }
  return lines;
}

Setup settle_variant(const Variant& variant, const ExperimentData& data) {
  if (!variant.network.empty()) model::parse_network(variant.network, "its network");
  std::optional<ScratchFolder> scratch;
  train::RecipeRequest request{variant.base.empty() ? "default" : variant.base};
  const fs::path folder = variant.network.empty() ? "" : scratch.emplace().path();
  for (const std::string& setting : settings_of(variant, folder)) {
    request.settings.push_back({setting, "the experiment"});
  }
  const train::Recipe asked = train::asked_for(request);
  if (!asked.model || asked.from || asked.time) {
    refuse(
        "It must train a network from scratch, for a set length; give it a model, and a base "
        "without 'from' or 'time'.");
  }
  require_network(*asked.model);
  // Without data the network keeps its own classes, and any photos' size will do.
  const train::DataFacts facts =
      data.path ? data.facts
                : train::DataFacts{{256, 256}, 1, train::build_network(asked).graph.classes()};
  Setup setup{train::settle(request, facts)};
  model::Network network = train::build_network(setup.recipe, facts.classes);
  setup.view = train::view_for(setup.recipe, network);
  setup.graph = std::move(network.graph);
  setup.graph.name = variant.network.empty() ? setup.graph.name : variant.name;
  setup.words = fmt::format("{} at {} pixels, width {}, {} parameters", setup.graph.name,
                            setup.recipe.size.value(), setup.recipe.width,
                            fmt::group_digits(setup.graph.parameter_count()));
  if (!variant.rates.empty()) setup.recipe.lr = 0;
  setup.signature = signature_of(setup, data);
  return setup;
}

void add_training(Setup& setup, const reproduce::Experiment& experiment,
                  const ExperimentData& data) {
  const train::Recipe& recipe = setup.recipe;
  data::check_view(setup.view, train::data_options(recipe, setup.view).augmentation);
  const double validation = validation_images(setup, data);
  const double images =
      static_cast<double>(data.facts.images) - (data.validation_images > 0 ? 0 : validation);
  setup.batch = static_cast<int>(std::min<int64_t>(recipe.batch.value(), data.facts.images));
  setup.epoch_steps = std::llround(std::ceil(images / setup.batch));
  setup.training_images =
      std::min(images * recipe.epochs.value(),
               static_cast<double>(recipe.steps.value_or(train::max_steps)) * setup.batch);
  const double epochs = std::ceil(setup.training_images / images - 1e-9);
  setup.validation_passes = epochs * validation;
  setup.words += fmt::format("; {}{}, batch {}", experiment.stop_at_target ? "up to " : "",
                             data::counted(std::llround(epochs), "epoch"), setup.batch);
  if (experiment.stop_at_target) {
    setup.signature.push_back(fmt::format("target_error = {}", *experiment.target_error));
  }
}

void add_test(Setup& setup, const Variant& variant, const ExperimentData& data) {
  setup.protocol = {variant.views.value_or(variant.scales.empty() ? "center" : "dense")};
  const std::string& views = *setup.protocol.views;
  const double frame = short_side(setup.view.frame);
  double passes = 0;
  for (const double scale : variant.scales.empty() ? std::vector{1.0} : variant.scales) {
    const auto side = static_cast<int>(std::lround(scale * frame));
    if (!variant.scales.empty()) setup.protocol.scales.push_back(side);
    const double area = std::pow(scale * frame / short_side(setup.view.input), 2);
    passes += views == "center" ? 1 : views == "ten" ? 10 : dense_passes * area;
  }
  setup.test_passes = passes * validation_images(setup, data);
  const data::View& view = setup.view;
  const model::Model untrained{setup.graph, {}, {view.frame.height, view.frame.width, view.fit}};
  evaluate::resizes_for(untrained, {.scales = setup.protocol.scales});

  std::string words = "--views " + views;
  if (!variant.scales.empty()) {
    words += fmt::format(" --scales {}", fmt::join(setup.protocol.scales, ","));
  }
  setup.signature.push_back("test = " + words);
  setup.words += "; " + words;
}

Setup set_up_variant(const reproduce::Experiment& experiment, const Variant& variant,
                     const std::vector<Setup>& earlier, const ExperimentData& data) {
  const bool own = variant.kind == Kind::trained || variant.kind == Kind::signal;
  Setup setup = own ? settle_variant(variant, data) : earlier[variant.source];
  if (variant.kind == Kind::signal) {
    if (reproduce::derived_layers(setup.graph) >= 2) return setup;
    refuse(
        "The derivation is for a chain of convolutions, rectifiers and max pools, which {} "
        "does not start with; use 'rectifier inspect --signal' for it.",
        setup.graph.name);
  }
  if (own) {
    add_training(setup, experiment, data);
  } else {
    setup.words =
        fmt::format("{} of {}", variant.kind == Kind::ensemble ? "all models" : "each model",
                    experiment.variants[variant.source].name);
  }
  if (!experiment.stop_at_target) add_test(setup, variant, data);
  return setup;
}

}  // namespace

ExperimentData::ExperimentData(const fs::path& data, ThreadPool& pool, Observer& observer)
    : path(data) {
  const data::Dataset dataset =
      data::find_dataset(data, pool, [&] { stop_if_requested(observer); });
  facts = train::facts_of(dataset, pool);
  validation_images = static_cast<int64_t>(dataset.count(data::Split::validation));
  std::string listing;
  std::vector<double> counts(dataset.classes.size());
  for (const data::Item& item : dataset.items) {
    listing += fmt::format("{} {} {}\n", item.name, item.label, item.location.size);
    if (item.split == data::Split::train) ++counts[item.label];
  }
  fingerprint = api::fingerprint(listing);
  chance_error = 1 - std::ranges::max(counts) / static_cast<double>(facts.images);
  words = fmt::format(
      "{}, with {} classes and {} images of about {}x{}{}", fs::canonical(data).filename().string(),
      facts.classes, fmt::group_digits(facts.images), facts.typical_size.height,
      facts.typical_size.width,
      validation_images > 0
          ? fmt::format(", and {} to validate on", fmt::group_digits(validation_images))
          : ", of which some are held out");
}

std::vector<Setup> set_up(const reproduce::Experiment& experiment, const ExperimentData& data) {
  std::vector<Setup> setups;
  for (const Variant& variant : experiment.variants) {
    try {
      setups.push_back(set_up_variant(experiment, variant, setups, data));
    } catch (const InputError& error) {
      refuse("Variant '{}' of {}: {}", variant.name, experiment.name, error.what());
    }
  }
  return setups;
}

fs::path network_file(const Variant& variant, const fs::path& folder) {
  return fs::absolute(folder / (variant.name + ".toml"));
}

std::vector<std::string> settings_of(const Variant& variant, const fs::path& folder) {
  std::vector<std::string> settings;
  for (const auto& [key, value] : variant.keys) settings.push_back(key + "=" + value);
  if (!variant.network.empty()) {
    const fs::path file = network_file(variant, folder);
    write_file(file, variant.network);
    settings.push_back("model=" + model::toml_string(file.string()));
  }
  return settings;
}

}  // namespace rectifier::api
