#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "train/recipe.h"

namespace rectifier::train {

/// A run's config.toml.
struct Config {
  /// Of the whole run folder.
  static constexpr int format_version = 2;

  Recipe recipe;  ///< settled
  std::string recipe_name;
  std::filesystem::path data;
  std::filesystem::path split_file;  ///< that the user gave; may be empty
  bool strict = false;
  std::vector<std::string> new_layers;  ///< that fine-tuning did not load

  // What else shapes the arithmetic.
  std::string device;
  std::string precision;
  int threads = 0;
  int micro_batch = 0;  ///< 0 until the network is planned
  int ranks = 1;
  std::string parallel;  ///< the scheme; empty for a lone process, and until it is chosen
  bool in_lanes = true;  ///< see data::Epoch; runs of format 1 were not
};

std::string to_toml(const Config& config);

/// Refuses a file of a later format.
Config load_config(const std::filesystem::path& path);

}  // namespace rectifier::train
