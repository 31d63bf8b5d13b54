#pragma once

#include <string>
#include <vector>

namespace rectifier::cli {

/// Runs this program with `words` as so many ranks on this machine, passes a request to stop on to
/// them, and gives their exit code.
int launch_ranks(size_t count, const std::vector<std::string>& words);

}  // namespace rectifier::cli
