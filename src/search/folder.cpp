#include "search/folder.h"

#include <algorithm>

namespace rectifier::search {
namespace {

namespace fs = std::filesystem;

fs::path home_of(const fs::path& index) {
  return fs::weakly_canonical(fs::absolute(index)).parent_path();
}

}  // namespace

Folder describe_folder(const fs::path& folder, const fs::path& index) {
  const fs::path absolute = fs::canonical(folder);
  return {folder.lexically_normal(), absolute, absolute.lexically_relative(home_of(index))};
}

std::optional<fs::path> find_folder(const Folder& folder, const fs::path& index,
                                    std::span<const std::string_view> examples) {
  std::error_code ignored;
  const fs::path near = (home_of(index) / folder.from_index).lexically_normal();
  const auto is_near = [&](std::string_view name) { return fs::exists(near / name, ignored); };
  const fs::path place = std::ranges::any_of(examples, is_near) ? near : fs::path(folder.absolute);
  if (!fs::is_directory(place, ignored)) return std::nullopt;
  return fs::equivalent(folder.typed, place, ignored) ? fs::path(folder.typed) : place;
}

}  // namespace rectifier::search
