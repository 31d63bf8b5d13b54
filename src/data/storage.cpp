#include "data/storage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/files.h"
#include "data/archives.h"
#include "data/descriptor.h"

namespace rectifier::data {
namespace {

constexpr const char* missing = "does not exist";
constexpr std::string_view closed = "cannot be opened";

[[noreturn]] void throw_system_error() {
  if (errno == ENOENT) throw Unreadable(missing);
  const std::string reason = std::generic_category().message(errno);
  // These say nothing about the file, so they must not get it skipped.
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO || errno == ESTALE) {
    fail("Cannot read the images ({}); check the disk and the system's limits.", reason);
  }
  throw Unreadable(fmt::format("{} ({})", closed, reason));
}

void read_file(const std::string& path, uint64_t count, std::vector<uint8_t>& buffer) {
  // O_NONBLOCK keeps a named pipe from hanging the call.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw_system_error();
  buffer.resize(count);
  for (size_t done = 0; done < count;) {
    const ssize_t got = read(file.number(), &buffer[done], count - done);
    if (got < 0 && errno != EINTR) throw_system_error();
    if (got == 0) return buffer.resize(done);
    if (got > 0) done += got;
  }
}

/// The time of the last change of status also catches a file that was replaced by one with the
/// same size and modification time.
uint64_t stamp_of(const struct stat& status) {
#ifdef __APPLE__
  const std::array times{status.st_mtimespec, status.st_ctimespec};
#else
  const std::array times{status.st_mtim, status.st_ctim};
#endif
  return hash_bytes(bytes_of(times), status.st_size);
}

Bytes tail(Bytes bytes, uint64_t offset) { return slice(bytes, offset, bytes.size() - offset); }

Image from_bare_pixels(const Location& location, Bytes bytes) {
  const Size size{location.height, location.width};
  if (location.packing == Packing::interleaved) return {size, {bytes.begin(), bytes.end()}};
  const int64_t channel_step = location.packing == Packing::planar ? size.pixels() : 0;
  Image image{size, std::vector<uint8_t>(size.bytes())};
  uint8_t* rgb = image.pixels.data();
  for (int64_t i = 0; i < size.pixels(); ++i) {
    for (int64_t c = 0; c < 3; ++c) *rgb++ = bytes[i + c * channel_step];
  }
  return image;
}

}  // namespace

std::optional<Location> Storage::look_up(std::string_view name) const {
  return look_up(AT_FDCWD, path_of(name).c_str());
}

std::optional<Location> Storage::look_up(int folder, const char* name) {
  struct stat status{};
  if (fstatat(folder, name, &status, 0) != 0 || S_ISDIR(status.st_mode)) return std::nullopt;
  return Location{.size = static_cast<uint64_t>(status.st_size), .stamp = stamp_of(status)};
}

Location Storage::add_file(std::string name, Location location) {
  location.offset = files_.size();
  files_.push_back(std::move(name));
  return location;
}

int32_t Storage::add_container(Container container) {
  containers_.push_back(std::move(container));
  return static_cast<int32_t>(containers_.size() - 1);
}

Container Storage::open(const Location& location) const {
  if (location.container < 0) {
    const auto file = std::make_shared<MappedFile>(path_of(files_[location.offset]));
    return {bytes_of(file->bytes()), file};
  }
  const Container& outer = containers_[location.container];
  const Bytes bytes = location.packing == Packing::zipped
                          ? tail(outer.bytes, location.offset)
                          : slice(outer.bytes, location.offset, location.size);
  return {bytes, outer.owner, outer.expansion};
}

Bytes Storage::read(const Location& location, uint64_t count, std::vector<uint8_t>& buffer) const {
  if (location.container == nowhere.container) throw Unreadable(missing);
  count = std::min(count, location.size);
  if (location.container < 0) {
    read_file(path_of(files_[location.offset]), count, buffer);
    return buffer;
  }
  const Bytes container = containers_[location.container].bytes;
  if (location.packing != Packing::zipped) return slice(container, location.offset, count);
  buffer.resize(count);
  unzip(tail(container, location.offset), buffer, count == location.size);
  return buffer;
}

Bytes Storage::read(const Location& location, std::vector<uint8_t>& buffer) const {
  if (location.size > max_image_file_bytes) {
    throw Unreadable(fmt::format("is past the limit of {} MB", max_image_file_bytes / 1'000'000));
  }
  // A large file that is no image, such as a video, is not worth reading to its end.
  constexpr uint64_t large = 16 << 20;
  const bool is_file = location.packing == Packing::plain || location.packing == Packing::zipped;
  if (is_file && location.size > large && !is_image(read(location, signature_bytes, buffer))) {
    return read(location, large, buffer);
  }
  return read(location, location.size, buffer);
}

bool is_failure_to_open(std::string_view reason) {
  return reason == missing || reason.starts_with(closed);
}

Decoded decode(const Location& location, Bytes bytes, TargetSize target) {
  if (location.height == 0) return decode(bytes, target);
  return {from_bare_pixels(location, bytes), {location.height, location.width}};
}

}  // namespace rectifier::data
