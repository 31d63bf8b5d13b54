#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "base/files.h"

namespace rectifier::evaluate {

/// A float32 matrix in NumPy's format 1.0, written a few rows at a time. It appears on commit().
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, int64_t columns);

  void append(std::span<const float> rows);
  void commit();

 private:
  AtomicFile file_;
  int64_t columns_;
  int64_t rows_ = 0;
};

}  // namespace rectifier::evaluate
