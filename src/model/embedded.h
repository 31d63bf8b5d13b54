#pragma once

#include <span>
#include <string_view>

namespace rectifier::model {

/// A text file that cmake/embed.cmake built into the program.
struct EmbeddedFile {
  std::string_view name;  ///< without folder or extension
  std::string_view text;
};

/// models/*.toml, in order of name.
std::span<const EmbeddedFile> preset_files();

}  // namespace rectifier::model
