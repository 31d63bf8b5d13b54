#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/range.h"

namespace rectifier::backend {

struct Message {
  int peer = 0;
  void* data = nullptr;
  size_t bytes = 0;
};

/// Moves one kind of memory between ranks, in order with that device's other work. Every rank makes
/// the same calls in the same order.
class Link {
 public:
  virtual ~Link() = default;

  /// At most one message each way for a peer, and none empty.
  virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;
  /// Starts to replace the values with their sums over the ranks, while later work goes on.
  virtual void start_sum(float* values, size_t count) = 0;
  virtual void finish_sums() = 0;
};

/// Some images and channels of a batch of maps, in a device's memory.
struct Patch {
  void* first = nullptr;  ///< the first image's first pixel's first channel
  int64_t stride = 0;     ///< the elements from one pixel to the next
  Range images;
  Range channels;
};

}  // namespace rectifier::backend
