#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/sample.h"

namespace rectifier::backend::cuda {

/// Keeps account of the pictures that stay on the device. It takes memory a block at a time as
/// pictures come, so a data set that fits only in part has that part kept.
class ImageStore {
 public:
  /// Gives a block of the device's memory, or null if none can be spared.
  using Allocate = std::function<std::shared_ptr<std::byte>(size_t bytes)>;

  /// What must be sent for a batch: pictures that are gathered on the host and copied in runs.
  struct Shipment {
    struct Picture {
      size_t sample;
      size_t offset;  ///< among the gathered bytes
    };
    struct Run {
      size_t offset;
      size_t bytes;
      std::byte* kept_at;  ///< null for pictures that only pass through
    };

    std::vector<const std::byte*> kept_at;  ///< by sample; null likewise
    std::vector<Picture> pictures;
    std::vector<Run> runs;
    size_t bytes = 0;
    bool passes_through = false;
  };

  explicit ImageStore(Allocate allocate) : allocate_(std::move(allocate)) {}

  /// Forgets all pictures. See Backend::expect_images.
  void expect(int64_t count, size_t bytes);
  /// From now on the shipment's kept pictures count as being on the device.
  Shipment plan(std::span<const Sample> samples);

  static size_t bytes_of(const Sample& sample) { return size_t{3} * sample.width * sample.height; }

 private:
  struct Entry {
    std::byte* address = nullptr;
    size_t bytes = 0;
  };

  std::byte* make_room(size_t bytes);

  Allocate allocate_;
  std::vector<Entry> entries_;  ///< by key
  std::vector<std::shared_ptr<std::byte>> blocks_;
  std::span<std::byte> room_;  ///< what is left of the last block
  size_t still_expected_ = 0;
  bool full_ = false;
};

}  // namespace rectifier::backend::cuda
