#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

namespace rectifier::search {

/// A view of feature vectors, which lie one after another or wherever a list of pointers says.
class Features {
 public:
  Features(std::span<const float> values, int64_t width)
      : values_(values.data()), count_(std::ssize(values) / width), width_(width) {}
  Features(std::span<const float* const> rows, int64_t width)
      : rows_(rows.data()), count_(std::ssize(rows)), width_(width) {}

  int64_t count() const { return count_; }
  int64_t width() const { return width_; }
  const float* operator[](int64_t row) const {
    return rows_ != nullptr ? rows_[row] : values_ + row * width_;
  }

  Features part(int64_t first, int64_t count) const {
    return rows_ != nullptr ? Features(std::span(rows_ + first, count), width_)
                            : Features(std::span((*this)[first], count * width_), width_);
  }

  /// The pointers to some of the rows.
  std::vector<const float*> pick(std::span<const uint32_t> rows) const;

 private:
  const float* values_ = nullptr;
  const float* const* rows_ = nullptr;
  int64_t count_;
  int64_t width_;
};

/// Room for new feature vectors, which stay where they are put. Past `most_in_memory` bytes it is
/// a nameless file in `folder`, so a collection may be larger than memory.
class FeatureStore {
 public:
  FeatureStore(int64_t capacity, int64_t width, const std::filesystem::path& folder,
               size_t most_in_memory = size_t{512} << 20);

  /// Refuses a vector with a NaN or an infinity.
  const float* add(std::span<const float> row);

 private:
  std::shared_ptr<std::byte> memory_;
  float* next_;
};

}  // namespace rectifier::search
