#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/embedded.h"

// An experiment's TOML file, which docs/papers.md describes, read for one scale.
namespace rectifier::reproduce {

constexpr int max_seeds = 100;

struct Variant {
  enum class Kind : uint8_t {
    trained,
    tested,    ///< scores each of another variant's models in its own way
    ensemble,  ///< scores them together
    signal     ///< measures a network's variances before any training
  };

  std::string name;
  std::string group;  ///< the variants of a group share their charts
  Kind kind = Kind::trained;

  std::string base;                         ///< a recipe's name or file; may be empty
  std::map<std::string, std::string> keys;  ///< recipe keys, with their values as TOML
  std::string network;                      ///< a network's TOML, in place of the key `model`
  std::vector<double> rates;                ///< of which the first seed finds the best
  bool filters = false;                     ///< show the first layer's

  size_t source = 0;  ///< the variant whose models it scores; its own index if it has none
  std::optional<std::string> views;
  std::vector<double> scales;  ///< multiples of the frame's short side
};

/// Says that a quantity lies between two bounds. The quantity is a measure of one variant, or its
/// difference from or ratio to another's.
struct Claim {
  enum class Form : uint8_t { alone, difference, ratio };

  std::string text;
  std::string published;
  std::string measure;
  Form form = Form::alone;
  size_t of = 0;  ///< a variant's index, as is the next
  size_t other = 0;
  std::optional<double> above;
  std::optional<double> below;
};

struct Experiment {
  static constexpr int format_version = 1;

  std::string name;
  std::string title;
  std::string about;
  std::string data;  ///< advice
  std::string text;  ///< the whole file
  bool full = false;
  int seeds = 3;
  /// The training error that the measure `steps` counts up to.
  std::optional<double> target_error;
  bool stop_at_target = false;
  std::vector<Variant> variants;
  std::vector<Claim> claims;

  bool trains() const;
};

/// experiments/*.toml, in order of name.
std::span<const model::EmbeddedFile> experiment_files();

/// Refuses an unknown name, with the nearest.
const model::EmbeddedFile& built_in_experiment(const std::string& name);

/// Reads a built-in experiment or a file. `settings` are "key=value", and win over the file's keys.
Experiment load_experiment(const std::string& source, bool full = false,
                           const std::vector<std::string>& settings = {});

}  // namespace rectifier::reproduce
