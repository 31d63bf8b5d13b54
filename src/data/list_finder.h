#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "data/dataset.h"
#include "data/tree.h"

namespace rectifier::data {

/// Finds the files that one list names. They may lie in a folder beside it, and lack their
/// extensions. A list in an archive finds nothing on the disk.
class Finder {
 public:
  struct Found {
    std::string name;
    /// Nothing if there is no such file.
    std::optional<Location> location;
    /// The location has yet to go through Storage::add_file().
    bool outside_tree = false;
  };

  Finder(const Tree& tree, const File& list);

  /// Whether `cell` names a file. If so, later paths are looked for in the same folder.
  bool settle_on(std::string_view cell);
  /// May be called from many threads.
  Found find(std::string_view cell) const;
  /// The split that the list's name tells.
  std::optional<Split> split() const { return split_; }

 private:
  Found look_up(const std::string& path) const;
  const std::vector<std::string>& candidates();

  const Tree& tree_;
  const File& list_;
  bool archived_;
  std::string folder_;
  std::optional<Split> split_;
  std::vector<std::string> candidates_;
  /// Cells that name nothing in any of the candidates.
  std::unordered_set<std::string> hopeless_;
};

}  // namespace rectifier::data
