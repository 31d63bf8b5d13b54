#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/environment.h"
#include "base/error.h"

namespace rectifier {
namespace fs = std::filesystem;
namespace {

std::string last_error() { return std::generic_category().message(errno); }

/// A rename survives a power cut only once its folder is on the disk.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

/// Threads, and containers that share a folder, have the same process id. The whole name must still
/// fit in 255 bytes.
fs::path partial_path(const fs::path& path) {
  return path.parent_path() / fmt::format(".{}.{}.partial", path.filename().native().substr(0, 230),
                                          std::random_device()());
}

}  // namespace

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      partial_(partial_path(path_)),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    if (errno == ENOSPC || errno == EDQUOT) fail_writing();
    refuse("Cannot write {} ({}); choose a folder that exists and can be written to.",
           path_.string(), last_error());
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ < 0) return;
  close(descriptor_);
  unlink(partial_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_writing();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::overwrite_start(std::string_view bytes) {
  if (pwrite(descriptor_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) fail_writing();
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) fail_writing();
  close(std::exchange(descriptor_, -1));
  sync_folder(path_.parent_path());
}

void AtomicFile::fail_writing() const {
  fail("Cannot write {} ({}); free some space or write elsewhere.", path_.string(), last_error());
}

void write_file(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

MappedFile::MappedFile(const fs::path& path) {
  // O_NONBLOCK keeps a named pipe from hanging the call.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) refuse("Cannot open {} ({}); check the path.", path.string(), last_error());
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  if (regular && status.st_size > 0) {
    size_ = status.st_size;
    start_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
  }
  const std::string reason = last_error();
  close(descriptor);
  if (!regular) refuse("{} is not a file; check the path.", path.string());
  if (start_ == MAP_FAILED) fail("Cannot read {} ({}).", path.string(), reason);
}

MappedFile::~MappedFile() {
  if (start_ != nullptr) munmap(start_, size_);
}

fs::path cache_folder() {
  if (fs::path own = environment("RECTIFIER_CACHE"); !own.empty()) return own;
  if (const fs::path all = environment("XDG_CACHE_HOME"); !all.empty()) return all / "rectifier";
  if (const fs::path home = environment("HOME"); !home.empty()) return home / ".cache/rectifier";
  return fs::temp_directory_path() / fmt::format("rectifier-{}", getuid());
}

}  // namespace rectifier
