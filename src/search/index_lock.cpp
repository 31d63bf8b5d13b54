#include "search/index_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "base/error.h"

namespace rectifier::search {
namespace {

namespace fs = std::filesystem;

bool is_still_at(const data::Descriptor& file, const fs::path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(file.number(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

/// AtomicFile's, which are as large as the index.
void remove_partial_files(const fs::path& index) {
  const std::string prefix = "." + index.filename().string() + ".";
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(index.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    const size_t after_number = name.find_first_not_of("0123456789", prefix.size());
    if (after_number != std::string::npos && name.substr(after_number) == ".partial") {
      fs::remove(entry.path(), ignored);
    }
  }
}

}  // namespace

IndexLock::IndexLock(const fs::path& index)
    : path_(index.parent_path() / ("." + index.filename().string() + ".lock")) {
  // A writer removes the file as it ends, so the one that was locked may no longer be the lock.
  do {
    file_ = data::Descriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!file_) {
      const std::string reason = std::generic_category().message(errno);
      refuse("Cannot write {} ({}); choose a folder that exists and can be written to.",
             index.string(), reason);
    }
    if (flock(file_.number(), LOCK_EX | LOCK_NB) == 0) continue;
    // Some network file systems have no locks. The index is replaced whole all the same.
    if (errno != EWOULDBLOCK) return;
    refuse("Another job is writing {}; wait for it to end, or choose another --out.",
           index.string());
  } while (!is_still_at(file_, path_));
  remove_partial_files(fs::absolute(index));
}

IndexLock::~IndexLock() { unlink(path_.c_str()); }

}  // namespace rectifier::search
