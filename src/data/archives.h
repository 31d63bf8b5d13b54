#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "data/bytes.h"
#include "data/location.h"

// Zip, tar and compressed streams, held in memory. Everything here throws Unreadable.
namespace rectifier::data {

struct File {
  std::string name;
  Location location;
};

/// How many bytes the next two need.
constexpr size_t archive_signature_bytes = 512;
bool is_archive(Bytes start);
/// With gzip, bzip2, xz or zstd.
bool is_compressed(Bytes start);

/// The files in a zip or an uncompressed tar. Locations are within `archive`, and their stamps
/// tell them apart only within it.
std::vector<File> list_archive(Bytes archive);

/// Fills `contents` from the zip member that starts `packed`. If `whole`, checks the checksum.
void unzip(Bytes packed, std::span<uint8_t> contents, bool whole);

/// Gives `sink` the contents of a zip member or of a compressed stream, a piece at a time.
void unpack_stream(Bytes packed, Packing packing, FunctionRef<void(Bytes)> sink);

}  // namespace rectifier::data
