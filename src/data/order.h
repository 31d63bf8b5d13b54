#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/random.h"
#include "data/dataset.h"
#include "data/training_data.h"

namespace rectifier::data {

/// std::shuffle differs between standard libraries.
template <class T>
void shuffle(std::vector<T>& things, RandomStream& random) {
  for (size_t left = things.size(); left > 1; --left) {
    std::swap(things[left - 1], things[random.below(left)]);
  }
}

/// Whether an epoch of that many images is dealt into lanes.
bool is_dealt(const Epoch& epoch, size_t images);

/// The items of an epoch, in order, drawn from `training`.
std::vector<uint32_t> epoch_order(const Dataset& dataset, const std::vector<uint32_t>& training,
                                  const Epoch& epoch);

}  // namespace rectifier::data
