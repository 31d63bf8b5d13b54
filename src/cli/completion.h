#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

namespace rectifier::cli {

/// The first word with which the shells' scripts call the program.
constexpr std::string_view completion_request = "__complete";

/// What the last of `words` may become. A first line of "files" or "words" says whether the shell
/// should offer file names too.
std::vector<std::string> completions(const Commands& commands, std::span<const std::string> words);

}  // namespace rectifier::cli
