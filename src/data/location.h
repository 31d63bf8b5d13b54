#pragma once

#include <cstdint>

namespace rectifier::data {

class Storage;

enum class Packing : uint8_t {
  plain,        ///< a file's bytes
  zipped,       ///< a file as a zip member, from its local header on
  grey,         ///< bare pixels, height x width
  planar,       ///< bare pixels, 3 x height x width
  interleaved,  ///< bare pixels, height x width x 3
};

/// Where a Storage finds a file or a record.
struct Location {
  /// In the container; for a file of its own, which of the Storage's paths.
  uint64_t offset = 0;
  /// Once unpacked.
  uint64_t size = 0;
  /// Changes when the bytes may have; 0 if the file is missing.
  uint64_t stamp = 0;
  /// -1 for a file of its own; less for Storage::nowhere.
  int32_t container = -1;
  /// Of bare pixels.
  uint16_t height = 0;
  uint16_t width = 0;
  Packing packing = Packing::plain;
};

}  // namespace rectifier::data
