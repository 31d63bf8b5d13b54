#pragma once

#include <map>
#include <string>

#include "data/bytes.h"

namespace rectifier::data {

/// The WordNet id of each class number in an ILSVRC devkit's meta.mat, a little-endian MATLAB 5
/// file with a struct array `synsets`. Throws Unreadable.
std::map<int64_t, std::string> read_synsets(Bytes meta);

}  // namespace rectifier::data
