#include "api/networks.h"

#include "api/job.h"
#include "base/error.h"
#include "base/names.h"
#include "exchange/import.h"
#include "model/toml_table.h"
#include "train/run_folder.h"
#include "train/settle.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;

constexpr int default_step_batch = 128;

}  // namespace

bool names_model(const std::string& name) {
  if (train::is_preset(name) || has_extension(name, ".toml")) return false;
  return has_extension(name, ".safetensors") || has_extension(name, ".onnx") ||
         exchange::names_hub_model(name) || fs::exists(name);
}

void require_network(const std::string& name) {
  if (names_model(name)) {
    refuse(
        "{} is not a network's description; give a preset's name or a .toml file, and a trained "
        "model to --from.",
        name);
  }
}

fs::path model_file(const fs::path& model) {
  if (!fs::exists(model) && train::is_preset(model.string())) {
    refuse("{} is a network without weights; train it, and give the run's folder.", model.string());
  }
  if (!fs::is_directory(model)) return model;
  const train::RunFiles run{model};
  if (fs::exists(run.best())) return run.best();
  if (fs::exists(run.config())) {
    refuse("The run in {} has not saved an epoch's model yet; wait, or go on with: {}",
           model.string(), run.resume_command());
  }
  refuse("{} holds no best.safetensors; give a run's folder or a model file first.",
         model.string());
}

model::Model trained_model(const std::string& source, const std::optional<std::string>& network,
                           Observer& observer) {
  const bool run = fs::exists(train::RunFiles{source}.config());
  const bool preset = train::is_preset(source) && !fs::exists(source);
  if (preset) {
    refuse("{0} is a network without weights; give --from a trained model, or use --model {0}.",
           source);
  }
  const std::string file = run ? model_file(source).string() : source;
  model::Model model;
  try {
    model = exchange::import_model(file, observer);
  } catch (const InputError&) {
    if (!network || !has_extension(file, ".safetensors") || !fs::is_regular_file(file) ||
        model::holds_model(model::SafetensorsFile(file))) {
      throw;
    }
    model = exchange::import_model(file, observer, {.network = network});
  }
  model.velocities = model.squares = model.averages = {};
  return model;
}

data::View view_of(const model::Model& model) {
  const Shape input = model.graph.input_shape();
  return data::view_of({input.height, input.width}, model.preprocessing);
}

void add_setting(std::vector<train::Setting>& settings, const std::string& key,
                 const std::optional<std::string>& text) {
  if (text) settings.push_back({key + "=" + model::toml_string(*text), "--" + key});
}

std::vector<train::Setting> network_settings(const std::optional<std::string>& network,
                                             const NetworkChanges& changes) {
  std::vector<train::Setting> settings;
  add_setting(settings, "model", network);
  add_setting(settings, "size", changes.size);
  add_setting(settings, "width", changes.width);
  add_setting(settings, "activation", changes.activation);
  add_setting(settings, "init", changes.init);
  return settings;
}

train::Recipe default_recipe(const std::string& network, const NetworkChanges& changes) {
  require_network(network);
  return train::load_recipe({.settings = network_settings(network, changes)}, network);
}

plan::Options step_options(const train::Recipe& recipe, const std::optional<std::string>& mode,
                           std::optional<int> batch) {
  const int images = count_option(batch, "--batch", train::max_batch, default_step_batch);
  const bool training = index_of_name(mode.value_or("train"), {"train", "infer"}, "mode") == 0;
  return training ? train::training_options(recipe, images) : plan::Options{.batch = images};
}

Plan public_plan(const plan::PlanSummary& summary, const plan::Options& options,
                 const Session& session) {
  Plan plan{session.description(), options.training,    options.batch,
            summary.micro_batch,   summary.arena_bytes, summary.persistent_bytes};
  for (const plan::StepSummary& step : summary.steps) {
    plan.steps.push_back(
        {step.layer, step.operations, step.kernel, step.multiply_adds, step.bytes, step.seconds});
  }
  return plan;
}

}  // namespace rectifier::api
