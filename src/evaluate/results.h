#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backend/operations.h"
#include "base/function_ref.h"
#include "data/dataset.h"

namespace rectifier::evaluate {

/// What a model or an ensemble made of one batch of a data set. It lasts until the next batch.
struct Results {
  std::span<const uint32_t> items;         ///< indices into Dataset::items, rising; may be none
  std::span<const data::Skipped> skipped;  ///< the batch's unreadable files
  std::span<const float> probabilities;    ///< items x classes
  std::span<const float> features;         ///< items x Graph::features(), if they were asked for
  /// From the logits, where each image's probabilities are a single softmax.
  std::optional<backend::Totals> totals;

  std::span<const float> probabilities_of(size_t row) const { return row_of(probabilities, row); }
  std::span<const float> features_of(size_t row) const { return row_of(features, row); }

 private:
  std::span<const float> row_of(std::span<const float> rows, size_t row) const {
    const size_t length = rows.size() / items.size();
    return rows.subspan(row * length, length);
  }
};

/// As bytes, for another process of the same job.
std::string pack(const Results& results);
void unpack(std::string_view packed, FunctionRef<void(const Results&)> receive);

}  // namespace rectifier::evaluate
