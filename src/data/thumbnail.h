#pragma once

#include <cstddef>
#include <string>

#include "data/dataset.h"

namespace rectifier::data {

/// The whole of an item, shrunk to lie within `side` pixels each way, as the bytes of a JPEG file;
/// of a PNG file if it is so small that each pixel will be seen. Throws Unreadable.
std::string thumbnail(const Dataset& dataset, size_t item, int side);

}  // namespace rectifier::data
