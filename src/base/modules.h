#pragma once

#include <filesystem>

namespace rectifier {

/// A module that is loaded at run time: beside the file that holds this code, or in the `lib`
/// folder next to it. Empty if it is not there.
std::filesystem::path find_module(const char* name);

}  // namespace rectifier
