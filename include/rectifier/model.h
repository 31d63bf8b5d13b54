#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rectifier/devices.h"
#include "rectifier/observer.h"
#include "rectifier/predict.h"
#include "rectifier/protocol.h"

namespace rectifier {

/// An upright picture of any size, as height x width x channels bytes without gaps.
struct Pixels {
  std::span<const uint8_t> bytes;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 3;  ///< grey, grey and alpha, RGB, or RGBA
};

/// The contents of an image file, in any format that is read from a path.
struct FileBytes {
  std::span<const uint8_t> bytes;
};

/// A path is an image, or a folder of them at any depth. Memory must last until the call returns.
using ImageSource = std::variant<std::filesystem::path, Pixels, FileBytes>;

struct LoadOptions {
  std::filesystem::path model;  ///< a model file, or a run folder for its best model
  Compute compute;
  TestProtocol protocol;
};

struct ImageBatch {
  std::vector<ImageSource> images;
  /// Leave an unreadable image out with a warning, rather than refuse it.
  bool skip_unreadable = false;
};

/// A row for each image, in the order given.
struct ImageRows {
  std::vector<std::string> paths;  ///< "#3" for images[3], if that is in memory
  int64_t width = 0;
  std::vector<float> values;
};

/// A model that stays ready between calls, with its threads, its device and its plan. Several
/// threads may call it, and take turns.
class LoadedModel {
 public:
  LoadedModel(const LoadOptions& options, Observer& observer);
  ~LoadedModel();
  LoadedModel(LoadedModel&&) noexcept;
  LoadedModel& operator=(LoadedModel&&) noexcept;

  const std::vector<std::string>& classes() const;

  /// The `top` likeliest classes of each image: 5 by default, and at most all.
  std::vector<Prediction> predict(const ImageBatch& batch, std::optional<int> top,
                                  Observer& observer);
  /// In the order of classes().
  ImageRows probabilities(const ImageBatch& batch, Observer& observer);
  /// The last hidden layer for the centre view.
  ImageRows embed(const ImageBatch& batch, Observer& observer);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace rectifier
