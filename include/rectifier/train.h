#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/network.h"
#include "rectifier/observer.h"

namespace rectifier {

/// What is left unset comes from the recipe.
struct TrainOptions {
  std::filesystem::path data;
  /// A new or empty folder; by default runs/<data>-<n>.
  std::optional<std::filesystem::path> out;
  std::optional<std::string> recipe;  ///< a name or a TOML file
  /// A preset or a TOML file. With neither this nor `recipe` or `from`, photos fine-tune a network
  /// from the hub, which is downloaded once.
  std::optional<std::string> model;
  /// A trained model to fine-tune: a model file or run, ONNX, safetensors or "hf:owner/name".
  std::optional<std::string> from;
  std::optional<std::string> freeze;  ///< the last layer of it that does not learn, "none" or "all"
  NetworkChanges changes;
  std::optional<int> epochs;
  std::optional<std::string> time;  ///< a budget, such as "10m"
  std::optional<int> batch;
  std::optional<double> lr;  ///< the highest rate, taken as it is whatever the batch
  std::optional<int64_t> seed;
  bool rebalance = false;             ///< draw each class equally often
  std::vector<std::string> settings;  ///< "key=value" for any recipe key
  SplitChoice split;
  bool strict = false;  ///< refuse if any file would be skipped
  Compute compute;
  /// How ranks share the network: "data", "hybrid", "he" or "towers". By default, whichever of the
  /// first two moves fewer bytes.
  std::optional<std::string> parallel;
};

struct ResumeOptions {
  std::filesystem::path run;
  std::optional<std::filesystem::path> data;  ///< where the data are now, if they have moved
  /// The weights equal an unbroken run's, bit for bit, if this changes nothing.
  Compute compute;
  std::optional<std::string> parallel;  ///< by default the run's, if it has as many ranks as before
};

struct TrainResult {
  std::filesystem::path run;
  std::filesystem::path best_model;
  std::filesystem::path report;
  std::vector<Epoch> epochs;
  int best_epoch = 0;  ///< from 1
};

/// Trains or fine-tunes a network into a run folder.
TrainResult train_model(const TrainOptions& options, Observer& observer);

/// Takes a run from its last checkpoint to its end.
TrainResult resume_training(const ResumeOptions& options, Observer& observer);

}  // namespace rectifier
