#pragma once

#include <vector>

#include "data/loader.h"
#include "model/preprocessing.h"

namespace rectifier::data {

/// Weights [filters, 3, kernel, kernel] whose outputs are uncorrelated and of about unit power on
/// the loader's samples. Filters past the 3 * kernel^2 that there are repeat them with the
/// other sign, so that a rectifier loses nothing.
std::vector<float> whitening_filters(Loader loader, Size input,
                                     const model::Normalisation& normalisation, int kernel,
                                     int filters);

}  // namespace rectifier::data
