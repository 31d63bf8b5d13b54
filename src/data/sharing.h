#pragma once

#include <cstdint>
#include <vector>

#include "base/range.h"
#include "base/thread_pool.h"
#include "cluster/ranks.h"
#include "data/dataset.h"

// How ranks share a data set. Each image has a lane, and each slot of a batch draws from one lane,
// however many ranks there are. A rank then needs only the lanes of its slots, in every epoch.
namespace rectifier::data {

/// With fewer batches than this, the same few images would always be normalised together.
constexpr int least_dealt_batches = 8;

/// The slots of each batch of `lanes` that a rank fills.
struct Share {
  int lanes = 1;
  Range slots{0, 1};

  bool everything() const { return slots.size() == lanes; }
  bool has(int64_t position) const { return slots.contains(static_cast<int>(position % lanes)); }
};

/// The lane of each of `count` items. Neighbours, which are often alike, scatter over all lanes.
std::vector<int> lanes_of(size_t count, int lanes);

/// Moves each item to the next free position in its lane, where position p is in lane p % `lanes`.
/// The few for which that is full fill the gaps in the lanes nearby.
std::vector<uint32_t> deal(const Dataset& dataset, const std::vector<uint32_t>& order, int lanes);

/// Refuses unless all ranks have the same names, labels, splits and sizes. Where they read separate
/// copies, it also compares the bytes of files spread over the data set, up to 256 MB.
void require_same_images(const Dataset& dataset, const cluster::Ranks& ranks, ThreadPool& pool);

}  // namespace rectifier::data
