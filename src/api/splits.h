#pragma once

#include <filesystem>

#include "model/model_file.h"

// A model carries the fingerprint of its run's split.csv, and the cache keeps a copy of that file.
// So a model that was moved out of its run is still not scored on its own training images.
namespace rectifier::api {

/// Marks the model with the split, and keeps a copy if `keep`.
void tie_to_split(model::Model& model, const std::filesystem::path& split, bool keep);

/// The split of the model that was read from `file`; a path that need not exist.
std::filesystem::path split_of(const model::Model& model, const std::filesystem::path& file);

}  // namespace rectifier::api
