#pragma once

#include <cstdint>
#include <string>

#include "data/dataset.h"
#include "data/framing.h"
#include "data/sharing.h"

namespace rectifier::data {

/// What a Loader hands out: an item for each position, where its pixels come from, and the sample
/// that is drawn of them. Threads call it at once.
class Schedule {
 public:
  Schedule(const Dataset& data, std::vector<uint32_t> order, int64_t start)
      : dataset(data), items(std::move(order)), first(start) {}
  virtual ~Schedule() = default;
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  /// Its pixels are null if the item must be loaded.
  virtual Picture cached(uint32_t item) const = 0;
  virtual OwnedPicture load(uint32_t item) const = 0;
  /// Without its label and key.
  virtual Sample draw(int64_t position, const Picture& picture) const = 0;
  /// Whether the sample at this position needs a picture of its own.
  virtual bool composed(int64_t /*position*/) const { return false; }
  /// Makes that picture of the drawn sample, in `canvas`.
  virtual void compose(int64_t /*position*/, Sample& /*sample*/, Image& /*canvas*/) const {}

  /// From the cache, or else loaded into `room`.
  Picture picture(uint32_t item, OwnedPicture& room) const {
    const Picture found = cached(item);
    return found.pixels != nullptr ? found : (room = load(item)).view();
  }

  const Dataset& dataset;
  const std::vector<uint32_t> items;
  const int64_t first;
  /// A sample outside it gets only its label and draw.
  Share share;
  /// A sample's draw is this plus its position.
  uint64_t first_draw = 0;
  /// A cached item's key is this plus its index.
  int64_t first_key = 0;
  /// The cache is too large to stay in memory, so its pages are asked for ahead of their use.
  bool read_ahead = false;
};

}  // namespace rectifier::data
