#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/inference.h"
#include "search/features.h"
#include "search/index_file.h"

namespace rectifier::api {

/// A hash of an item's bytes.
uint64_t content_of(const data::Dataset& dataset, size_t index);

/// Runs `body` for every index below `count`, in parallel, and lets the observer follow and stop
/// it.
void for_each_file(const std::string& task, int64_t count, ThreadPool& pool, Observer& observer,
                   FunctionRef<void(int64_t)> body);

/// The copy that the index holds. `name` is the index's, for messages.
model::Model model_in(const search::IndexFile& index, const std::filesystem::path& name);

/// What need not be worked out again.
struct Known {
  const search::IndexFile* index = nullptr;  ///< of the same model
  /// For each item, the row of the index that is known to be the same file, or -1. May be empty.
  std::span<const int64_t> rows;
};

/// Each list has a place for each readable item, in order.
struct ImageFeatures {
  std::vector<uint32_t> items;
  std::vector<uint64_t> contents;
  std::vector<const float*> rows;   ///< into `store` or the index
  std::vector<int64_t> index_rows;  ///< -1 for one in `store`
  int64_t width = 0;
  int64_t embedded = 0;
  std::vector<data::Skipped> skipped;  ///< no warning has been given
  std::unique_ptr<search::FeatureStore> store;

  search::Features view() const { return {rows, width}; }
};

/// The last hidden layer for each item. Files with the same bytes share one vector, which comes
/// from the index if it has those bytes. `scratch` is a folder for what memory would not hold.
ImageFeatures image_features(const Inference& inference, const Known& known,
                             const std::filesystem::path& scratch, ThreadPool& pool,
                             Observer& observer);

}  // namespace rectifier::api
