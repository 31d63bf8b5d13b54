#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/session.h"
#include "data/view.h"
#include "model/model_file.h"
#include "plan/engine.h"
#include "rectifier/network.h"
#include "train/recipe.h"

// From the names that users give to networks, models and plans.
namespace rectifier::api {

/// True for a model file or a run folder, false for a preset or a TOML file.
bool names_model(const std::string& name);

/// Refuses a trained model where a network's description is wanted.
void require_network(const std::string& name);

/// The file itself, or a run folder's best model.
std::filesystem::path model_file(const std::filesystem::path& model);

/// What --from names, without an optimiser's state. `network` serves for weights that
/// do not tell their own.
model::Model trained_model(const std::string& source, const std::optional<std::string>& network,
                           Observer& observer);

data::View view_of(const model::Model& model);

/// Sets the recipe key that the option of the same name stands for, if the option was given.
void add_setting(std::vector<train::Setting>& settings, const std::string& key,
                 const std::optional<std::string>& text);

template <class Number>
void add_setting(std::vector<train::Setting>& settings, const std::string& key,
                 std::optional<Number> number) {
  if (number) settings.push_back({fmt::format("{}={}", key, *number), "--" + key});
}

std::vector<train::Setting> network_settings(const std::optional<std::string>& network,
                                             const NetworkChanges& changes);

/// The default recipe for a network with its changes.
train::Recipe default_recipe(const std::string& network, const NetworkChanges& changes);

/// The engine's options for --mode and --batch.
plan::Options step_options(const train::Recipe& recipe, const std::optional<std::string>& mode,
                           std::optional<int> batch);

Plan public_plan(const plan::PlanSummary& summary, const plan::Options& options,
                 const Session& session);

}  // namespace rectifier::api
