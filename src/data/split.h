#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"
#include "data/store.h"

namespace rectifier::data {

/// The indices of the usable items, with those that show the same picture side by side.
std::vector<uint32_t> by_picture(const std::vector<Record>& records);

/// For each item a hash of the text that `pattern` finds in its name, or 0. Empty for an empty
/// pattern. Refuses a pattern that is wrong or finds nothing.
std::vector<uint64_t> find_groups(Dataset& dataset, const std::string& pattern);

/// Moves about `share` of the training images to validation. An image's side follows from a hash
/// of its bytes, or of its group; the same picture and the same group stay on one side. Then each
/// class keeps a training image, and is topped up to half its share of validation images.
void hold_out(Dataset& dataset, const std::vector<Record>& records,
              const std::vector<uint64_t>& groups, double share);

}  // namespace rectifier::data
