#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/embedded.h"
#include "model/preprocessing.h"

namespace rectifier::train {

constexpr int max_batch = 1 << 16;

enum class Schedule : uint8_t { cosine, plateau, steps, constant };
enum class Normalise : uint8_t { channel, mean_image };

/// Everything that decides what a run learns. Each member is the key of the same name, which
/// docs/training.md describes. One without a value is chosen by settle().
struct Recipe {
  std::optional<std::string> model;
  std::optional<std::string> size;
  double width = 1;
  std::string activation = "network";
  std::string init = "network";
  std::optional<bool> rescale_dropout;  ///< without a value, as the network has it

  std::optional<std::string> frame;
  model::Fit fit = model::Fit::crop;
  Normalise normalise = Normalise::channel;
  bool crop = true;
  std::vector<double> scale_jitter;
  std::optional<int> shift;
  std::optional<bool> flip;
  double colour_noise = 0;
  bool rebalance = false;
  double validation_share = 0.1;
  std::optional<std::string> group;

  std::optional<int> epochs;
  std::optional<int> batch;
  double lr = 0.01;
  int lr_batch = 0;
  Schedule schedule = Schedule::constant;
  double warmup = 0;
  double drop_factor = 0.1;
  std::vector<double> drop_at{0.5, 0.75};
  int plateau_drops = 3;
  int plateau_patience = 5;
  double momentum = 0.9;
  double weight_decay = 0;
  bool decay_biases = true;
  int64_t seed = 0;

  double checkpoint_seconds = 300;
  double checkpoint_share = 0.1;
};

/// One "key=value" from a command line, and the option that gave it.
struct Setting {
  std::string assignment;
  std::string origin;
};

/// A recipe as a user asks for it.
struct RecipeRequest {
  std::string source = "default";  ///< a built-in recipe or a TOML file
  std::vector<Setting> settings;
};

/// True for a built-in network's name, which wins over a file of that name.
bool is_preset(const std::string& name);

/// recipes/*.toml, in order of name.
std::span<const model::EmbeddedFile> recipe_files();
std::vector<std::string> recipe_names();

/// Reads the recipe's bases, then the recipe, then the settings. A file's `[for.<network>]` table
/// follows its other keys. Refuses an unknown key, one given twice and one that would do nothing.
Recipe load_recipe(const RecipeRequest& request, const std::string& network = {});

}  // namespace rectifier::train
