#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"

// Keeping the nearest rows of a scan. A key is distance << 32 | row, so keys never tie, and the
// result is the same however the scan was divided.
namespace rectifier::search {

/// The bits of a float that is not negative are in the order of its value, with NaN last.
inline uint64_t key_of(float distance, uint32_t row) {
  return uint64_t{std::bit_cast<uint32_t>(distance)} << 32 | row;
}
inline uint32_t row_of(uint64_t key) { return static_cast<uint32_t>(key); }
inline float distance_of(uint64_t key) {
  return std::bit_cast<float>(static_cast<uint32_t>(key >> 32));
}

using Keys = std::vector<uint64_t>;

/// The smallest `count` of the keys that it is offered, in constant time for each.
class Best {
 public:
  explicit Best(int64_t count) : count_(count) {}

  /// No key from here on can be among them.
  uint64_t bound() const { return bound_; }

  void offer(uint64_t key) {
    if (key >= bound_) return;
    keys_.push_back(key);
    if (keys_.size() >= 2 * count_) trim();
  }

  /// In rising order.
  Keys take();

 private:
  void trim();

  size_t count_;
  uint64_t bound_ = UINT64_MAX;
  Keys keys_;
};

/// Offers the rows from `begin` to `end` to best[i] for the query first_query + i.
using Scan =
    FunctionRef<void(int64_t first_query, std::span<Best> best, int64_t begin, int64_t end)>;

/// For each query its `count` smallest keys, in rising order. The threads share out the queries,
/// and where those are few, also the rows, which are cut at multiples of `granule`.
std::vector<Keys> scan_in_parallel(int64_t queries, int64_t rows, int64_t granule, int64_t count,
                                   ThreadPool& pool, Scan scan);

}  // namespace rectifier::search
