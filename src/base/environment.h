#pragma once

#include <cstdlib>
#include <string>

namespace rectifier {

/// The variable's value; empty if it is not set.
inline std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace rectifier
