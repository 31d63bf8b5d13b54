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
#include "rectifier/protocol.h"

namespace rectifier {

struct PredictOptions {
  std::filesystem::path model;               ///< a model file, or a run folder for its best model
  std::vector<std::filesystem::path> paths;  ///< images, or folders of them at any depth
  std::optional<int> top;                    ///< classes an image: 5 by default, and at most all
  std::optional<std::filesystem::path> csv;  ///< also write a row an image to this file
  bool strict = false;                       ///< refuse at the first unreadable file
  Compute compute;
  TestProtocol protocol;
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

/// Classifies each image and hands the predictions to `receive`, in the order
/// given. It goes on past an unreadable file, with a warning. Of several ranks, only the first gets
/// predictions and a result.
PredictResult predict(const PredictOptions& options,
                      const std::function<void(const Prediction&)>& receive, Observer& observer);

struct EmbedOptions {
  std::filesystem::path model;               ///< a model file, or a run folder for its best model
  std::vector<std::filesystem::path> paths;  ///< images, or folders of them at any depth
  std::filesystem::path out;                 ///< ends in .npy
  bool strict = false;                       ///< refuse at the first unreadable file
  Compute compute;
};

struct EmbedResult {
  std::filesystem::path out;    ///< images x features, float32
  std::filesystem::path paths;  ///< a line for each row
  int64_t images = 0;
  int64_t features = 0;
  std::vector<SkippedFile> skipped;
};

/// Writes the last hidden layer for the centre view of each image, in the order given. An
/// unreadable file gets a warning and no row. Of several ranks, only the first counts images and
/// skipped files.
EmbedResult embed(const EmbedOptions& options, Observer& observer);

}  // namespace rectifier
