#include "data/list_finder.h"

#include <algorithm>
#include <set>

#include "data/file_names.h"

namespace rectifier::data {

namespace fs = std::filesystem;

Finder::Finder(const Tree& tree, const File& list)
    : tree_(tree),
      list_(list),
      archived_(list.location.container >= 0),
      folder_(folder_of(list.name)),
      split_(split_mentioned(file_name(list.name))) {}

bool Finder::settle_on(std::string_view cell) {
  if (cell.empty() || hopeless_.contains(std::string(cell))) return false;
  const std::string own(folder_of(list_.name));
  std::vector<std::string> matches;
  for (const std::string& folder : candidates()) {
    folder_ = folder;
    if (!find(cell).location) continue;
    const bool same_split = split_mentioned(folder.substr(own.size())) == split_ && split_;
    if (folder == own || same_split) return true;
    matches.push_back(folder);
  }
  if (matches.size() > 1) {
    refuse("{} names {}, which is both in {} and in {}; write the folder into its paths.",
           tree_.path_of(list_.name), cell, matches[0], matches[1]);
  }
  folder_ = matches.empty() ? own : matches[0];
  if (matches.empty()) hopeless_.emplace(cell);
  return !matches.empty();
}

Finder::Found Finder::find(std::string_view cell) const {
  std::string written(cell);
  Found found = look_up(written);
  if (!found.location && written.find('\\') != std::string::npos) {
    std::ranges::replace(written, '\\', '/');
    found = look_up(written);
  }
  if (found.location || has_image_extension(written)) return found;
  for (const char* extension :
       {".jpg", ".png", ".jpeg", ".JPEG", ".JPG", ".PNG", ".tif", ".tiff", ".bmp", ".webp"}) {
    if (Found whole = look_up(written + extension); whole.location) return whole;
  }
  return found;
}

Finder::Found Finder::look_up(const std::string& path) const {
  const bool plain = path.find("./") == std::string::npos && path.find("//") == std::string::npos &&
                     !path.starts_with('/');
  Found found{plain ? folder_ + path : (fs::path(folder_) / path).lexically_normal().native()};
  if (const File* file = tree_.find(found.name)) {
    if (!archived_ || file->location.container >= 0) found.location = file->location;
  } else if (!archived_ && !tree_.covers(found.name)) {
    found.location = tree_.storage()->look_up(found.name);
    found.outside_tree = true;
  }
  return found;
}

/// The list's own folder, those in it, and the one above.
const std::vector<std::string>& Finder::candidates() {
  if (!candidates_.empty()) return candidates_;
  const std::string own(folder_of(list_.name));
  std::set<std::string> folders;
  if (!archived_ && !tree_.covers(list_.name)) {
    std::error_code error;
    for (fs::directory_iterator at(tree_.path_of(own + "."), error), end; at != end;
         at.increment(error)) {
      const std::string name = at->path().filename();
      if (at->is_directory(error) && !is_clutter(name, true)) folders.insert(own + name + '/');
    }
  }
  for (const File& file : tree_.files()) {
    const size_t slash = file.name.find('/', own.size());
    if (slash != std::string::npos && file.name.starts_with(own)) {
      folders.insert(file.name.substr(0, slash + 1));
    }
  }
  candidates_ = {own};
  candidates_.insert(candidates_.end(), folders.begin(), folders.end());
  candidates_.push_back(own + "../");
  return candidates_;
}

}  // namespace rectifier::data
