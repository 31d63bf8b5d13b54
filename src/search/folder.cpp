#include "search/folder.h"

namespace rectifier::search {
namespace {

namespace fs = std::filesystem;

fs::path home_of(const fs::path& index) {
  return fs::weakly_canonical(fs::absolute(index)).parent_path();
}

}  // namespace

Folder describe_folder(const fs::path& folder, const fs::path& index) {
  const fs::path absolute = fs::canonical(folder);
  return {folder, absolute, absolute.lexically_relative(home_of(index))};
}

std::optional<fs::path> find_folder(const Folder& folder, const fs::path& index) {
  std::error_code ignored;
  for (const fs::path& place :
       {fs::path(folder.absolute), (home_of(index) / folder.from_index).lexically_normal()}) {
    if (!fs::is_directory(place, ignored)) continue;
    return fs::equivalent(folder.typed, place, ignored) ? fs::path(folder.typed) : place;
  }
  return std::nullopt;
}

}  // namespace rectifier::search
