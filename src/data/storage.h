#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/decode.h"
#include "data/location.h"

namespace rectifier::data {

/// Bytes that stay valid as long as their owner.
struct Container {
  Bytes bytes;
  std::shared_ptr<const void> owner;
  /// How many of the bytes were unpacked from each byte on the disk.
  double expansion = 1;
};

/// Turns Locations into bytes and pictures. Its const members may be called from many threads, and
/// throw Unreadable.
class Storage {
 public:
  /// Names are relative to `base`, a folder or an archive.
  explicit Storage(const std::filesystem::path& base) : base_(base / "") {}

  std::string path_of(std::string_view name) const {
    return (name.starts_with('/') ? "" : base_) + std::string(name);
  }

  /// The size and stamp of the file at `name`, or nothing if there is none. To be read, the
  /// location must go through add_file().
  std::optional<Location> look_up(std::string_view name) const;
  /// The same for a file in an open folder, which saves the system a walk down the path.
  static std::optional<Location> look_up(int folder, const char* name);
  Location add_file(std::string name, Location location);
  /// A file that is not there, and is not looked for.
  static constexpr Location nowhere{.container = -2};
  int32_t add_container(Container container);

  /// A file or member of any size, without a copy; if it is zipped, still packed.
  Container open(const Location& location) const;
  /// The first `count` bytes or fewer. They lie in `buffer` or in a container.
  Bytes read(const Location& location, uint64_t count, std::vector<uint8_t>& buffer) const;
  /// All of an image's bytes.
  Bytes read(const Location& location, std::vector<uint8_t>& buffer) const;

 private:
  /// Empty, or ends in '/'.
  std::string base_;
  std::vector<std::string> files_;
  std::vector<Container> containers_;
};

/// Whether an Unreadable's message says that a file could not be opened, which may pass.
bool is_failure_to_open(std::string_view reason);

/// Decodes what Storage::read gave for `location`.
Decoded decode(const Location& location, Bytes bytes, TargetSize target);

}  // namespace rectifier::data
