#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/bytes.h"
#include "data/descriptor.h"

// A bounded store, under cache_folder(), of things that can be made again. An entry is a folder of
// numbered files that appears whole or not at all and never changes. Runs hold a shared lock on
// the entries that they use, which keeps those from being evicted.
namespace rectifier::data {

struct CacheKey {
  /// What the entry is made from and for, such as a data set's path and a frame. A new entry
  /// replaces the older ones of its subject.
  uint64_t subject = 0;
  /// Changes with the inputs.
  uint64_t state = 0;
};

/// The bytes that a new entry could have, if every entry that is not in use were evicted.
uint64_t cache_room();

/// An entry's files, mapped.
class CacheEntry {
 public:
  /// Null if the entry is missing or damaged.
  static std::shared_ptr<const CacheEntry> find(CacheKey key);
  /// The entry of the same subject that was used last, whatever its state.
  static std::shared_ptr<const CacheEntry> find_any(uint64_t subject);

  CacheEntry(Descriptor lock, const std::vector<Descriptor>& files);
  ~CacheEntry();
  CacheEntry(const CacheEntry&) = delete;
  CacheEntry& operator=(const CacheEntry&) = delete;

  /// Empty if there is no such part.
  Bytes part(size_t index) const { return index < parts_.size() ? parts_[index] : Bytes(); }

 private:
  Descriptor lock_;
  std::vector<Bytes> parts_;
};

/// An entry being written. Where the cache cannot be written to, it lives in nameless temporary
/// files and serves this run alone.
class CacheDraft {
 public:
  /// Evicts the entries used longest ago to make room for `expected_bytes`.
  CacheDraft(CacheKey key, size_t parts, uint64_t expected_bytes);
  /// In the temporary folder from the start.
  explicit CacheDraft(size_t parts);
  ~CacheDraft();
  CacheDraft(const CacheDraft&) = delete;
  CacheDraft& operator=(const CacheDraft&) = delete;

  /// Takes `bytes` of the room under the limit, if that much is left.
  bool reserve(uint64_t bytes);
  /// Keeps one part of that room, for one of so many drafts that are written at once.
  void share_room(int sharers) { room_ = room_ / sharers; }
  /// Where the bytes went in the part, or nothing if the disk is full. Threads may append to
  /// different parts at once.
  std::optional<uint64_t> append(size_t part, Bytes bytes);
  /// Maps the parts. Later runs find them if `publish` is set and the cache can be written to.
  std::shared_ptr<const CacheEntry> finish(bool publish);

 private:
  bool open_in_cache(uint64_t expected_bytes);
  void open_in_temporary_folder();
  bool write_manifest() const;

  CacheKey key_;
  std::filesystem::path folder_;
  Descriptor lock_;
  std::vector<Descriptor> files_;
  std::vector<uint64_t> sizes_;
  std::atomic<int64_t> room_{0};
};

/// A small entry of one part, with a checksum. Failing to save one is no error.
void remember(CacheKey key, Bytes bytes);
std::optional<std::vector<uint8_t>> recall(CacheKey key);

}  // namespace rectifier::data
