#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/cache.h"
#include "data/dataset.h"
#include "data/framing.h"
#include "data/statistics.h"
#include "data/training_data.h"

namespace rectifier::data {

/// What reading an item found. The cache holds these as they lie in memory.
struct Record {
  /// Of the item's name and stamp; 0 if the item was not read.
  uint64_t identity = 0;
  /// Of its bytes.
  uint64_t content = 0;
  /// Of its decoded pixels.
  uint64_t picture = 0;
  /// Of its pixels in `part`; if it is unreadable, the line that has the reason.
  uint64_t offset = 0;
  /// Zero if it is unreadable.
  Size original;
  Size size;
  /// -1 if its pixels are not cached.
  int32_t part = -1;
  uint32_t cut = 0;

  bool was_read() const { return identity != 0; }
  bool usable() const { return original.width > 0; }
};

/// Reads, decodes and scales one item. Sets the hashes of `record`, if given. Throws Unreadable.
OwnedPicture load_picture(const Dataset& dataset, size_t item, const Framing& framing,
                          Record* record = nullptr);

/// Which part of a data set a rank reads.
struct Portion {
  std::string name;  ///< tells its cache entry from the other ranks'; empty for all of it
  int sharers = 1;   ///< the ranks that fill one cache at once
};

/// The result of one pass over some of a data set's items: which can be read, their hashes and
/// sums, and as many of their pixels as the cache has room for.
class Store {
 public:
  /// `wanted` marks the items to read. With `cached` false nothing is looked up or written.
  Store(const Dataset& dataset, const std::vector<bool>& wanted, const Framing& framing,
        bool cached, ThreadPool& pool, const Progress& progress, const Portion& portion = {});

  /// Adds the records of the items that other ranks have read. Their pixels are not cached.
  void merge(const cluster::Ranks& ranks);

  const Framing& framing() const { return framing_; }
  /// By item.
  const std::vector<Record>& records() const { return records_; }
  const std::string& reason(size_t item) const { return reasons_[records_[item].offset]; }
  /// Its pixels are null if they are not cached.
  Picture picture(size_t item) const;
  /// For an item that is not cached. Refuses if its file has changed since the pass.
  OwnedPicture load_again(const Dataset& dataset, size_t item) const;

  size_t cached_bytes() const { return cached_bytes_; }
  /// Usable items whose pixels found no room.
  size_t uncached_images() const { return uncached_images_; }

  /// Of the items that this store has read, and that are `train` now.
  PixelSums training_sums(const Dataset& dataset, ThreadPool& pool, const Progress& progress);

 private:
  class Pass;

  Store(std::shared_ptr<const CacheEntry> entry, const Framing& framing);
  bool read_index();
  std::vector<uint8_t> index() const;
  void count_cached();
  bool could_cache_more() const;

  Framing framing_;
  CacheKey key_;
  std::shared_ptr<const CacheEntry> entry_;
  /// Held so that it is not evicted.
  std::shared_ptr<const CacheEntry> training_sums_;
  std::vector<Record> records_;
  std::vector<std::string> reasons_;
  /// By item, after merge(): another rank has read it.
  std::vector<bool> foreign_;
  /// Of every usable item.
  PixelSums sums_;

  size_t cached_bytes_ = 0;
  size_t uncached_bytes_ = 0;
  size_t uncached_images_ = 0;
};

}  // namespace rectifier::data
