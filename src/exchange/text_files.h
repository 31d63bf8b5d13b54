#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "model/json.h"

// What timm's config and a file of class names have in common. Only sources include this.
namespace rectifier::exchange {

/// Without a byte-order mark. Refuses a file of over 64 MB.
std::string read_text(const std::filesystem::path& path);

/// From a list, or an object keyed by index. Throws Json::exception.
std::vector<std::string> classes_in_json(const model::Json& stored);

}  // namespace rectifier::exchange
