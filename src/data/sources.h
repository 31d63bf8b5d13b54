#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/layouts.h"

namespace rectifier::data {

/// Recognises the layout at `path` and lists its labelled images. Refuses if there are none.
Catalogue read_catalogue(const std::filesystem::path& path,
                         const std::vector<std::string>& model_classes, ThreadPool& pool,
                         const Heed& heed);

}  // namespace rectifier::data
