#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "data/archives.h"
#include "data/heed.h"
#include "data/storage.h"

namespace rectifier::data {

using FileFilter = FunctionRef<bool(const File&)>;

/// The files of a folder or an archive, without clutter and sorted by name, so that one piece of
/// code recognises a layout wherever it lies.
class Tree {
 public:
  Tree(const std::filesystem::path& base, ThreadPool& pool, const Heed& heed);

  const std::vector<File>& files() const { return files_; }
  const std::vector<std::string>& empty_folders() const { return empty_folders_; }
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  std::string path_of(std::string_view name) const { return storage_->path_of(name); }
  /// Null if there is no such file.
  const File* find(std::string_view name) const;

  /// Whether find() knows if there is such a file: the base was listed, and the name lies in it.
  bool covers(std::string_view name) const;

  /// Adds the file at `name` under the base, if it exists.
  void add_file(const std::string& name);
  /// Adds the files in a folder under the base ("" or ending in '/'), at any depth. Follows links,
  /// but not round a loop.
  void add_folder(const std::string& folder);
  /// Adds the files directly in the base whose names `wanted` accepts.
  void add_neighbours(FunctionRef<bool(std::string_view name)> wanted);

  /// Replaces the archives that `wanted` accepts by their members. Those of `a/b.tar` are named
  /// `a/b.tar/...`. Returns whether there were any.
  bool expand_archives(FileFilter wanted);

  /// The contents of files of any size, decompressed if need be. Refuses a damaged one.
  std::vector<Container> open(const std::vector<File>& files) const;
  Container open(const File& file) const { return open(std::vector{file})[0]; }

  /// For each file, whether it is meant as an image: by its extension, or else by its first bytes.
  std::vector<uint8_t> mark_images() const;

  /// Runs `body` on every index below `count`, in runs that are worth handing to a thread.
  void for_each_in_runs(size_t count, FunctionRef<void(size_t)> body) const;

 private:
  void sort();

  ThreadPool& pool_;
  const Heed& heed_;
  std::shared_ptr<Storage> storage_;
  std::vector<File> files_;
  std::vector<std::string> empty_folders_;
  bool base_listed_ = false;
};

}  // namespace rectifier::data
