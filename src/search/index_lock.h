#pragma once

#include <filesystem>

#include "data/descriptor.h"

namespace rectifier::search {

/// The sole right to replace the index at a path, for as long as it lives.
class IndexLock {
 public:
  /// Refuses if another writer has the path. Removes what killed writers left behind.
  explicit IndexLock(const std::filesystem::path& index);
  ~IndexLock();
  IndexLock(const IndexLock&) = delete;
  IndexLock& operator=(const IndexLock&) = delete;

 private:
  std::filesystem::path path_;
  data::Descriptor file_;
};

}  // namespace rectifier::search
