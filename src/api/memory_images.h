#pragma once

#include <span>

#include "data/dataset.h"
#include "rectifier/model.h"

namespace rectifier::api {

/// Pixels and FileBytes, read in place, as items named "#<first>" and on. Refuses Pixels whose
/// shape is not a picture's.
data::Dataset memory_images(std::span<const ImageSource> images, size_t first);

}  // namespace rectifier::api
