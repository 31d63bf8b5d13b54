#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rectifier::exchange {

/// "0", "1", ...
std::vector<std::string> numbered_classes(int count);

/// Names must differ, and ImageNet has two cranes: a repeated name gets its index, "crane (517)".
std::vector<std::string> distinct(std::vector<std::string> classes);

/// A name a line, a table with a column of names, a JSON list, or a JSON object whose keys are the
/// indices.
std::vector<std::string> read_classes(const std::filesystem::path& path);

}  // namespace rectifier::exchange
