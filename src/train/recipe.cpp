#include "train/recipe.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/names.h"
#include "model/network.h"
#include "train/recipe_keys.h"

namespace rectifier::train {
namespace {

namespace fs = std::filesystem;
using model::TomlTable;

constexpr int max_bases = 16;

bool is_among(const std::string& name, const std::vector<std::string>& names) {
  return std::ranges::find(names, name) != names.end();
}

bool names_file(const std::string& source) {
  return !is_among(source, recipe_names()) &&
         (source.find_first_of("./") != std::string::npos || fs::is_regular_file(source));
}

TomlTable open_recipe(const std::string& source) {
  if (names_file(source)) return TomlTable::load(source);
  return TomlTable::parse(recipe_files()[index_of_name(source, recipe_names(), "recipe")].text,
                          "recipe " + source);
}

/// A file that a recipe names lies beside the recipe.
std::string beside(const std::string& recipe_file, const std::string& name) {
  const fs::path path = fs::path(recipe_file).parent_path() / name;
  return fs::is_regular_file(path) ? path.string() : name;
}

/// Lays files and settings over each other.
class Layers {
 public:
  explicit Layers(std::string network) : network_(std::move(network)) {}

  void add_source(const std::string& source, int depth = 0) {
    if (depth > max_bases) refuse("Recipe {} is its own base; change its 'base' key.", source);
    TomlTable table = open_recipe(source);
    const std::string base = table.text("base").value_or("default");
    if (source != "default") {
      add_source(is_among(base, recipe_names()) ? base : beside(source, base), depth + 1);
    }
    // A run's config.toml serves as a recipe; what it says of the run is passed over.
    table.integer("format", 1, 1);
    table.table("run");
    std::set<std::string> keys = read_keys(table, recipe_);
    if (auto networks = table.table("for")) keys.merge(read_for_network(*networks));
    table.finish();
    if (!names_file(source)) return;
    if (keys.contains("model") && !is_preset(*recipe_.model)) {
      recipe_.model = beside(source, *recipe_.model);
    }
    take_rate_as_given(keys);
    for (const std::string& key : keys) file_keys_[key] = table.where(key);
  }

  void add_settings(const std::vector<Setting>& settings) {
    std::set<std::string> keys;
    for (const Setting& setting : settings) {
      TomlTable table = TomlTable::assignment(setting.assignment, setting.origin);
      const std::set<std::string> found = read_keys(table, recipe_);
      table.finish();
      for (const std::string& key : found) {
        if (!keys.insert(key).second) refuse("'{}' is set twice; give it once.", key);
      }
    }
    take_rate_as_given(keys);
    for (const std::string& key : keys) require_effect(key, "--set");
  }

  void check_file_keys() const {
    for (const auto& [key, place] : file_keys_) require_effect(key, place);
  }

  const Recipe& recipe() const { return recipe_; }

 private:
  /// Checks the table of each preset, and applies the network's.
  std::set<std::string> read_for_network(TomlTable& networks) {
    std::set<std::string> keys;
    for (const std::string& preset : model::preset_names()) {
      auto table = networks.table(preset);
      if (!table) continue;
      Recipe unused;
      const auto found = read_keys(*table, preset == network_ ? recipe_ : unused);
      table->finish();
      if (preset == network_) keys = found;
    }
    networks.finish();
    return keys;
  }

  /// A rate that a user gives without lr_batch does not follow the batch.
  void take_rate_as_given(const std::set<std::string>& keys) {
    if (keys.contains("lr") && !keys.contains("lr_batch")) recipe_.lr_batch = 0;
  }

  void require_effect(const std::string& key, const std::string& place) const {
    if (const std::string_view need = unmet_need(key, recipe_); !need.empty()) {
      refuse("'{}' ({}) would do nothing without {}; set that, or leave it out.", key, place, need);
    }
  }

  std::string network_;
  Recipe recipe_;
  std::map<std::string, std::string> file_keys_;  // with their places
};

}  // namespace

bool is_preset(const std::string& name) { return is_among(name, model::preset_names()); }

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const model::EmbeddedFile& file : recipe_files()) names.emplace_back(file.name);
  return names;
}

Recipe load_recipe(const RecipeRequest& request, const std::string& network) {
  Layers layers(network);
  layers.add_source(request.source);
  layers.check_file_keys();
  layers.add_settings(request.settings);
  return layers.recipe();
}

}  // namespace rectifier::train
