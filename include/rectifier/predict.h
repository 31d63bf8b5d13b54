#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"

namespace rectifier {

struct PredictOptions {
  std::filesystem::path model;               ///< a model file, or a run folder for its best model
  std::vector<std::filesystem::path> paths;  ///< images, or folders of them at any depth
  std::optional<int> top;                    ///< classes an image: 5 by default, and at most all
  std::optional<std::filesystem::path> csv;  ///< also write a row an image to this file
  bool strict = false;                       ///< refuse at the first unreadable file
  Compute compute;
};

struct Guess {
  std::string name;
  float probability = 0;
};

struct Prediction {
  std::string path;
  std::vector<Guess> top;  ///< the likeliest first
};

struct PredictResult {
  int64_t images = 0;
  std::vector<SkippedFile> skipped;
};

/// Classifies the centre view of each image and hands the predictions to `receive`, in the order
/// given. It goes on past an unreadable file, with a warning.
PredictResult predict(const PredictOptions& options,
                      const std::function<void(const Prediction&)>& receive, Observer& observer);

}  // namespace rectifier
