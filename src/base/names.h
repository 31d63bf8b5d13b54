#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rectifier {

/// The entry of `valid`, which must not be empty, that takes the fewest edits to reach from `name`.
std::string nearest_name(std::string_view name, const std::vector<std::string>& valid);

/// The position of `name` in `valid`. Otherwise refuses, with the nearest valid name; `what` says
/// what was being named, as in "activation" or "key in net.toml".
size_t index_of_name(std::string_view name, const std::vector<std::string>& valid,
                     std::string_view what);

}  // namespace rectifier
