#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/embedded.h"
#include "model/preprocessing.h"
#include "plan/options.h"

namespace rectifier::train {

constexpr int max_batch = 1 << 16;
constexpr int max_epochs = 100'000;
constexpr int64_t max_steps = 1'000'000'000'000;

/// The preset that the recipe `fast` is made for.
constexpr const char* fast_network = "fast32";

enum class Schedule : uint8_t { cosine, plateau, steps, constant, linear };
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

  std::optional<std::string> from;
  std::optional<bool> fit_classifier;
  std::optional<std::string> freeze;
  std::optional<bool> freeze_statistics;
  double loaded_rate_factor = 1;

  std::optional<std::string> frame;
  std::optional<model::Fit> fit;
  std::optional<model::Filter> filter;
  Normalise normalise = Normalise::channel;
  bool crop = true;
  std::vector<double> scale_jitter;
  double crop_area = 0;
  std::optional<int> shift;
  std::optional<bool> flip;
  bool alternate_flips = false;
  double colour_noise = 0;
  double erase = 0;
  double mixup = 0;
  double cutmix = 0;
  double mix_share = 1;
  bool rebalance = false;
  double validation_share = 0.1;
  std::optional<std::string> group;

  std::optional<int> epochs;
  std::optional<int64_t> steps;
  std::optional<std::string> time;
  int early_stop = 0;
  std::optional<int> batch;
  double lr = 0.01;
  int lr_batch = 0;
  double lr_weights = 0;
  Schedule schedule = Schedule::constant;
  double warmup = 0;
  double drop_factor = 0.1;
  std::vector<double> drop_at{0.5, 0.75};
  int plateau_drops = 3;
  int plateau_patience = 5;
  plan::Optimiser optimiser = plan::Optimiser::momentum;
  double momentum = 0.9;
  double square_momentum = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool decay_biases = true;
  double label_smoothing = 0;
  double clip = 0;
  double averaging = 0;
  int norm_group = 32;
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
  /// A built-in recipe or a TOML file. Without one, it is usual_recipe().
  std::string source;
  std::vector<Setting> settings;
};

/// True for a built-in network's name, which wins over a file of that name.
bool is_preset(const std::string& name);

/// recipes/*.toml, in order of name.
std::span<const model::EmbeddedFile> recipe_files();
std::vector<std::string> recipe_names();

/// The keys that the request gives, on top of `default`, whether or not they would do anything.
Recipe asked_for(const RecipeRequest& request);

/// The built-in recipe that is meant where none is named, as a source or as a file's base.
std::string usual_recipe(const Recipe& asked);

/// Reads the recipe's bases, then the recipe, then the settings. A file's `[for.<network>]` table
/// follows its other keys. Refuses an unknown key, one given twice and one that would do nothing.
Recipe load_recipe(const RecipeRequest& request, const std::string& network = {});

}  // namespace rectifier::train
