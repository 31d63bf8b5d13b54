#pragma once

#include "data/dataset.h"
#include "data/store.h"
#include "data/training_data.h"

namespace rectifier::data {

/// Marks the items that cannot be read `unused` and lists them, with the obstacle if too much is
/// lost.
void drop_unreadable(Dataset& dataset, const Store& store, bool strict, Findings& findings);

/// Counts the classes and finds the duplicates, once the split is final.
void survey(const Dataset& dataset, const Store& store, Findings& findings);

}  // namespace rectifier::data
