#include "train/recipe.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/names.h"
#include "model/network.h"
#include "train/config.h"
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
  return fs::exists(path) ? path.string() : name;
}

/// Lays files and settings over each other.
class Layers {
 public:
  /// `usual` stands in where no recipe is named.
  Layers(std::string network, std::string usual)
      : network_(std::move(network)), usual_(std::move(usual)) {}

  void add(const RecipeRequest& request) {
    add_source(request.source.empty() ? usual_ : request.source);
    // The command line may take a file's key out of use, or give it its use.
    std::erase_if(places_, [&](const auto& key) { return unmet_need(key.first, recipe_).empty(); });
    add_settings(request.settings);
  }

  void require_effects() const {
    for (const auto& [key, place] : places_) {
      const std::string_view need = unmet_need(key, recipe_);
      if (need.empty()) continue;
      refuse("'{}' ({}) would do nothing {}; change that, or leave it out.", key, place, need);
    }
  }

  const Recipe& recipe() const { return recipe_; }

 private:
  void add_source(const std::string& source, int depth = 0) {
    if (depth > max_bases) refuse("Recipe {} is its own base; change its 'base' key.", source);
    TomlTable table = open_recipe(source);
    const std::string base = table.text("base").value_or(names_file(source) ? usual_ : "default");
    if (source != "default") {
      add_source(is_among(base, recipe_names()) ? base : beside(source, base), depth + 1);
    }
    // A run's config.toml serves as a recipe; what it says of the run is passed over.
    table.integer("format", 1, Config::format_version);
    table.table("run");
    std::set<std::string> keys = read_keys(table, recipe_);
    if (auto networks = table.table("for")) keys.merge(read_for_network(*networks));
    table.finish();
    if (!names_file(source)) return;
    if (keys.contains("model") && !is_preset(*recipe_.model)) {
      recipe_.model = beside(source, *recipe_.model);
    }
    if (keys.contains("from")) recipe_.from = beside(source, *recipe_.from);
    drop_replaced(keys);
    for (const std::string& key : keys) places_[key] = table.where(key);
  }

  void add_settings(const std::vector<Setting>& settings) {
    std::set<std::string> keys;
    for (const Setting& setting : settings) {
      TomlTable table = TomlTable::assignment(setting.assignment, setting.origin);
      const std::set<std::string> found = read_keys(table, recipe_);
      table.finish();
      for (const std::string& key : found) {
        places_[key] = setting.origin;
        if (!keys.insert(key).second) refuse("'{}' is set twice; give it once.", key);
      }
    }
    drop_replaced(keys);
  }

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

  /// What a user gives takes the place of its alternatives in the layers below.
  void drop_replaced(const std::set<std::string>& keys) {
    const auto lacks = [&](const char* key) { return !keys.contains(key); };
    if (!lacks("lr") && lacks("lr_batch")) recipe_.lr_batch = 0;
    if (!lacks("lr") && lacks("lr_weights")) recipe_.lr_weights = 0;
    const bool other_crop = !lacks("crop") || !lacks("scale_jitter") || !lacks("shift");
    if (other_crop && lacks("crop_area")) recipe_.crop_area = 0;
    if (lacks("epochs") && lacks("steps") && lacks("time")) return;
    if (lacks("epochs")) recipe_.epochs.reset();
    if (lacks("steps")) recipe_.steps.reset();
    if (lacks("time")) recipe_.time.reset();
  }

  std::string network_;
  std::string usual_;
  Recipe recipe_;
  std::map<std::string, std::string> places_;  // of the user's keys that may be idle
};

}  // namespace

bool is_preset(const std::string& name) { return is_among(name, model::preset_names()); }

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const model::EmbeddedFile& file : recipe_files()) names.emplace_back(file.name);
  return names;
}

Recipe asked_for(const RecipeRequest& request) {
  Layers layers("", "default");
  layers.add(request);
  return layers.recipe();
}

std::string usual_recipe(const Recipe& asked) {
  if (asked.from) return "fine-tune";
  return asked.model == fast_network ? "fast" : "default";
}

Recipe load_recipe(const RecipeRequest& request, const std::string& network) {
  Layers layers(network, usual_recipe(asked_for(request)));
  layers.add(request);
  layers.require_effects();
  return layers.recipe();
}

}  // namespace rectifier::train
