#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/observer.h"

namespace rectifier {

/// A file that was left out. The reason continues its name, as in "is cut short".
struct SkippedFile {
  std::string path;
  std::string reason;
};

/// How images are divided between training and validation where the data do not say.
struct SplitChoice {
  std::optional<std::filesystem::path> file;  ///< a run's split.csv, to use again
  /// A regular expression. Images in whose paths it finds the same text stay on one side.
  std::optional<std::string> group;
};

struct CheckOptions {
  std::filesystem::path data;
  SplitChoice split;
  bool strict = false;  ///< any skipped file is an obstacle
  std::optional<int> threads;
  /// A model file or a run folder, whose features are to show near-duplicates and wrong labels.
  std::optional<std::filesystem::path> model;
  std::optional<std::string> device;  ///< for the model, as in Compute
  std::optional<std::string> precision;
};

/// The usable images of a class.
struct ClassImages {
  std::string name;
  int64_t train = 0;
  int64_t validation = 0;
  int64_t test = 0;

  int64_t total() const { return train + validation + test; }
};

/// Files that show the same picture.
struct DuplicateFiles {
  std::vector<std::string> paths;
  bool across_splits = false;
  bool across_labels = false;
};

struct LabelledImage {
  std::string path;
  std::string split;  ///< "train", "validation" or "test"
  std::string label;
};

/// Images in different splits that are probably one picture.
struct NearDuplicate {
  LabelledImage first;
  LabelledImage second;
  float distance = 0;  ///< Euclidean, in the model's last hidden layer
  float ratio = 0;     ///< 0 for exact copies, and about 1 for ordinary neighbours
};

/// An image whose nearest neighbours nearly all have one other label.
struct SuspectLabel {
  LabelledImage image;
  std::string suggested;
  int neighbours = 0;
  int with_suggested = 0;
  int with_label = 0;
};

/// What a model's features show. The clearest cases come first.
struct FeatureCheck {
  std::vector<NearDuplicate> near_duplicates;
  std::vector<SuspectLabel> suspect_labels;
};

struct DataCheck {
  std::string layout;  ///< "class folders", "IDX files"
  std::vector<ClassImages> classes;
  std::vector<SkippedFile> skipped;
  std::vector<DuplicateFiles> duplicates;
  double imbalance = 1;  ///< the largest class's training images over the smallest's
  std::string network;   ///< the one that train() would choose
  std::string obstacle;  ///< why training could not go ahead; empty if it could
  std::optional<FeatureCheck> by_features;  ///< with a model
};

/// Reads every image and says what training would make of the data.
DataCheck check_data(const CheckOptions& options, Observer& observer);

struct PreviewOptions {
  std::filesystem::path image;
  std::filesystem::path out;  ///< a PNG file
  /// With either of these, the result is what the network is shown in evaluation.
  std::optional<std::string> model;  ///< a preset, a TOML file, a model file or a run folder
  std::optional<std::string> recipe;
};

struct PreviewResult {
  int height = 0;
  int width = 0;
};

/// Writes the decoded, upright RGB picture.
PreviewResult preview(const PreviewOptions& options);

}  // namespace rectifier
