#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace rectifier::search {

/// Three ways to the folder of an index's images, of which one may outlast a move.
struct Folder {
  std::string typed;
  std::string absolute;
  std::string from_index;  ///< relative to the folder that holds the index
};

Folder describe_folder(const std::filesystem::path& folder, const std::filesystem::path& index);

/// Where the folder is now, as it was typed if that leads there from the working folder. Any of the
/// files `examples` shows that it was moved or copied together with the index.
std::optional<std::filesystem::path> find_folder(const Folder& folder,
                                                 const std::filesystem::path& index,
                                                 std::span<const std::string_view> examples);

}  // namespace rectifier::search
