#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "search/autoencoder.h"
#include "search/index_file.h"

namespace rectifier::search {

/// The images that an index is to hold.
struct Images {
  Folder folder;
  std::span<const std::byte> model;
  std::span<const Entry> entries;
  Features features;
  /// An index of the same model, or null, and for each entry the row that has its features there,
  /// or -1.
  const IndexFile* before = nullptr;
  std::span<const int64_t> rows_before;
};

struct Indexed {
  bool trained = false;  ///< or else the encoder was kept
  Shortlist shortlist;
};

/// Gives the images codes, and writes the index. The encoder of the index before is kept if it has
/// as many bits, and two thirds of the images were there when it was trained.
Indexed make_index(const std::filesystem::path& path, const Images& images, int bits,
                   ThreadPool& pool, TrainingProgress progress);

}  // namespace rectifier::search
