#pragma once

#include <string>
#include <vector>

namespace rectifier {

/// Such as "0.1.0".
std::string version();

/// The built-in networks.
std::vector<std::string> network_names();

/// The built-in recipes.
std::vector<std::string> recipe_names();

/// Refuses a `name` that is not among `valid`, with the nearest one that is. `what` says what was
/// being named, as in "command".
void require_known(const std::string& name, const std::vector<std::string>& valid,
                   const std::string& what);

}  // namespace rectifier
