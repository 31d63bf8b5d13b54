#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "data/bytes.h"
#include "data/heed.h"
#include "data/location.h"

// Zip, tar and compressed streams, held in memory. Everything here throws Unreadable.
namespace rectifier::data {

struct File {
  std::string name;
  Location location;
};

/// Unpacked bytes may come to this many times the bytes on the disk that they are made from, and
/// the allowance besides. Photos come to 1, and small, blank bitmaps to a few tens.
constexpr int max_expansion = 200;
constexpr uint64_t expansion_allowance = 500'000'000;
constexpr size_t max_member_name = 4096;

/// Throws if `unpacked` bytes are past that limit.
void check_expansion(double unpacked, double on_disk);

/// How many bytes the next two need.
constexpr size_t archive_signature_bytes = 512;
bool is_archive(Bytes start);
/// With gzip, bzip2, xz or zstd.
bool is_compressed(Bytes start);

/// The files in a zip or an uncompressed tar. Locations are within `archive`, and their stamps
/// tell them apart only within it. `expansion` is the Container's.
std::vector<File> list_archive(Bytes archive, double expansion, const Heed& heed);

/// Fills `contents` from the zip member that starts `packed`. If `whole`, checks the checksum.
void unzip(Bytes packed, std::span<uint8_t> contents, bool whole);

/// Gives `sink` the contents of a zip member or of a compressed stream, a piece at a time, and
/// how many bytes of `packed` have been read so far.
void unpack_stream(Bytes packed, Packing packing,
                   FunctionRef<void(Bytes piece, uint64_t read)> sink);

}  // namespace rectifier::data
