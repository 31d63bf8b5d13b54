#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"
#include "data/training_data.h"

namespace rectifier::data {

/// The items of an epoch, in order, drawn from `training`.
std::vector<uint32_t> epoch_order(const Dataset& dataset, const std::vector<uint32_t>& training,
                                  const Epoch& epoch);

}  // namespace rectifier::data
