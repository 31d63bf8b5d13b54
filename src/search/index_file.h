#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "search/folder.h"
#include "search/nearest.h"

// The index on disk. docs/search.md describes the format.
namespace rectifier::search {

/// An image of a collection.
struct Entry {
  std::string_view name;  ///< within the folder
  uint64_t stamp = 0;     ///< data::Location's
  uint64_t content = 0;   ///< a hash of the file's bytes
};

/// What an index holds. All but the folder is borrowed.
struct Contents {
  Folder folder;
  std::span<const std::byte> model;  ///< a whole model file
  std::span<const Entry> entries;
  Collection collection;
  Shortlist shortlist;
  int64_t unfitted = 0;  ///< the images that were added since the encoder was trained
};

/// Whether the file begins as an index of any version does.
bool is_index(const std::filesystem::path& path);

/// A mapped index. Opening verifies all but the features, and refuses a truncated, damaged,
/// foreign or newer file with the reason. It stays whole if the file is replaced.
class IndexFile {
 public:
  static constexpr int format_version = 1;

  explicit IndexFile(const std::filesystem::path& path);

  int64_t count() const { return count_; }
  int bits() const { return static_cast<int>(encoder_.shape.bits); }
  Entry entry(int64_t row) const;
  const Folder& folder() const { return folder_; }
  /// Where the images are now; none if their folder is gone.
  std::optional<std::filesystem::path> locate_folder() const;
  Collection collection() const;
  const Shortlist& shortlist() const { return shortlist_; }
  int64_t unfitted() const { return unfitted_; }

  /// A whole model file. It lasts as long as owner().
  std::span<const std::byte> model() const;
  std::shared_ptr<const void> owner() const { return file_; }

  /// Reads them all, and refuses if any has changed.
  void verify_features() const;
  /// Tells the system whether to read ahead in the features.
  void expect_scattered_reads(bool scattered) const;

 private:
  void check_header() const;
  void find_parts();
  void read_folder();
  void verify(int part) const;
  [[noreturn]] void refuse_damaged(std::string_view reason) const;

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::vector<std::span<const std::byte>> parts_;
  int64_t count_ = 0;
  int64_t unfitted_ = 0;
  Shortlist shortlist_;
  Folder folder_;
  Encoder encoder_;
};

/// Atomic.
void write_index(const std::filesystem::path& path, const Contents& contents);

}  // namespace rectifier::search
