#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace rectifier {

/// A file that appears whole or not at all, even across a power cut. Until commit() the bytes go
/// to a hidden `.<name>.<number>.partial` beside it, which the destructor removes.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces the first bytes, such as a header whose counts are known last.
  void overwrite_start(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_writing() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
};

void write_file(const std::filesystem::path& path, std::string_view text);

/// A whole file, mapped read-only. Throws InputError if it cannot be opened.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {static_cast<std::byte*>(start_), size_}; }
  std::string_view text() const { return {static_cast<char*>(start_), size_}; }

 private:
  void* start_ = nullptr;
  size_t size_ = 0;
};

/// Where Rectifier keeps what it can make again: $RECTIFIER_CACHE, or `rectifier` in the user's
/// cache folder. It may not exist yet.
std::filesystem::path cache_folder();

}  // namespace rectifier
