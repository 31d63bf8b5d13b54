#include "data/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <fstream>

#include "base/environment.h"
#include "base/files.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

/// Raise it whenever an entry's layout, or the pixels that a file decodes to, change.
constexpr int cache_version = 1;
constexpr uint64_t gigabyte = 1'000'000'000;
constexpr uint64_t default_limit = 64 * gigabyte;
/// The temporary folder may be held in memory.
constexpr uint64_t temporary_limit = 2 * gigabyte;
constexpr auto longest_idle_time = std::chrono::days(30);
constexpr std::string_view draft_prefix = "draft-";
constexpr const char* manifest_name = "sizes";
constexpr int max_parts = 32;

fs::path entries_folder() { return cache_folder() / "data"; }

std::string subject_prefix(uint64_t subject) {
  return fmt::format("v{}-{:016x}-", cache_version, subject);
}

fs::path entry_path(CacheKey key) {
  return entries_folder() / fmt::format("{}{:016x}", subject_prefix(key.subject), key.state);
}

Descriptor locked(const fs::path& folder, int kind) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // A file system without locks still works: a mapping outlives its file.
  if (lock && flock(lock.number(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return Descriptor();
  }
  return lock;
}

uint64_t size_of(const Descriptor& file) {
  struct stat status{};
  return fstat(file.number(), &status) == 0 ? status.st_size : 0;
}

uint64_t free_bytes(fs::path folder) {
  std::error_code error;
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  const fs::space_info space = fs::space(folder.empty() ? "." : folder, error);
  return error ? 0 : space.available;
}

struct Listed {
  fs::path path;
  fs::file_time_type used;
  uint64_t bytes = 0;

  bool named(std::string_view prefix) const { return path.filename().native().starts_with(prefix); }
};

/// Entries and drafts of any version, the one used longest ago first. Nothing else in the folder
/// is ever removed.
std::vector<Listed> list_entries() {
  std::vector<Listed> entries;
  std::error_code error;
  for (fs::directory_iterator at(entries_folder(), error), end; at != end; at.increment(error)) {
    Listed entry{at->path(), at->last_write_time(error)};
    if (!fs::exists(entry.path / manifest_name, error)) continue;
    for (fs::directory_iterator file(entry.path, error); file != end; file.increment(error)) {
      const uint64_t size = file->file_size(error);
      if (!error) entry.bytes += size;
    }
    entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, {}, &Listed::used);
  return entries;
}

uint64_t total_bytes(const std::vector<Listed>& entries) {
  uint64_t total = 0;
  for (const Listed& entry : entries) total += entry.bytes;
  return total;
}

/// The manifest goes last, so that what a kill leaves is still listed, and is removed in its turn.
bool remove_entry(const fs::path& folder) {
  std::error_code error;
  for (int part = 0; part < max_parts; ++part) fs::remove(folder / std::to_string(part), error);
  return fs::remove_all(folder, error) > 0 && !error;
}

bool remove_unless_in_use(const fs::path& folder) {
  const Descriptor lock = locked(folder, LOCK_EX);
  return lock && remove_entry(folder);
}

uint64_t cache_limit(const std::vector<Listed>& entries) {
  const std::string setting = environment("RECTIFIER_CACHE_GB");
  if (setting.empty()) {
    return std::min(default_limit, (free_bytes(entries_folder()) + total_bytes(entries)) / 2);
  }
  char* end = nullptr;
  const double gigabytes = std::strtod(setting.c_str(), &end);
  if (*end == 0 && gigabytes >= 0 && gigabytes <= 1e9) {
    return static_cast<uint64_t>(gigabytes * gigabyte);
  }
  refuse("RECTIFIER_CACHE_GB is '{}'; set it to a number of gigabytes, such as 20.", setting);
}

/// Leaves a tenth of the disk's free space, since a run's checkpoints may need it.
uint64_t room_under(uint64_t limit, uint64_t used, uint64_t about_to_be_freed = 0) {
  return std::min(limit - std::min(used, limit),
                  (free_bytes(entries_folder()) + about_to_be_freed) / 10 * 9);
}

/// Removes what killed runs left, what has lain idle and what the new entry replaces, and then the
/// oldest entries until `wanted` bytes are free. Returns how many are.
uint64_t make_room(CacheKey key, uint64_t wanted) {
  std::vector<Listed> entries = list_entries();
  const uint64_t limit = cache_limit(entries);
  const auto stale = fs::file_time_type::clock::now() - longest_idle_time;
  const std::string replaced = subject_prefix(key.subject);
  std::erase_if(entries, [&](const Listed& entry) {
    return (entry.named(draft_prefix) || entry.named(replaced) || entry.used < stale) &&
           remove_unless_in_use(entry.path);
  });
  uint64_t used = total_bytes(entries);
  for (const Listed& entry : entries) {
    if (room_under(limit, used) >= wanted) break;
    if (remove_unless_in_use(entry.path)) used -= entry.bytes;
  }
  return room_under(limit, used);
}

std::shared_ptr<const CacheEntry> open_entry(const fs::path& folder) {
  Descriptor lock = locked(folder, LOCK_SH);
  if (!lock) return nullptr;
  std::ifstream manifest(folder / manifest_name);
  std::vector<Descriptor> files;
  for (uint64_t size = 0; manifest >> size;) {
    const std::string name = std::to_string(files.size());
    files.emplace_back(openat(lock.number(), name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!files.back() || size_of(files.back()) != size) return nullptr;
  }
  if (files.empty()) return nullptr;
  futimens(lock.number(), nullptr);
  return std::make_shared<CacheEntry>(std::move(lock), files);
}

}  // namespace

uint64_t cache_room() {
  const std::vector<Listed> entries = list_entries();
  uint64_t evictable = 0;
  for (const Listed& entry : entries) evictable += locked(entry.path, LOCK_EX) ? entry.bytes : 0;
  return room_under(cache_limit(entries), total_bytes(entries) - evictable, evictable);
}

std::shared_ptr<const CacheEntry> CacheEntry::find(CacheKey key) {
  return open_entry(entry_path(key));
}

std::shared_ptr<const CacheEntry> CacheEntry::find_any(uint64_t subject) {
  fs::path newest;
  for (const Listed& entry : list_entries()) {
    if (entry.named(subject_prefix(subject))) newest = entry.path;
  }
  return newest.empty() ? nullptr : open_entry(newest);
}

CacheEntry::CacheEntry(Descriptor lock, const std::vector<Descriptor>& files)
    : lock_(std::move(lock)) {
  for (const Descriptor& file : files) {
    const uint64_t size = size_of(file);
    void* start =
        size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_SHARED, file.number(), 0);
    parts_.push_back(start == MAP_FAILED ? Bytes() : Bytes(static_cast<uint8_t*>(start), size));
  }
}

CacheEntry::~CacheEntry() {
  for (const Bytes part : parts_) {
    if (!part.empty()) munmap(const_cast<uint8_t*>(part.data()), part.size());
  }
}

CacheDraft::CacheDraft(CacheKey key, size_t parts, uint64_t expected_bytes)
    : key_(key), files_(parts), sizes_(parts) {
  if (!open_in_cache(expected_bytes)) open_in_temporary_folder();
}

CacheDraft::CacheDraft(size_t parts) : files_(parts), sizes_(parts) { open_in_temporary_folder(); }

CacheDraft::~CacheDraft() {
  if (!folder_.empty()) remove_entry(folder_);
}

bool CacheDraft::open_in_cache(uint64_t expected_bytes) {
  std::error_code ignored;
  fs::create_directories(entries_folder(), ignored);
  room_ = static_cast<int64_t>(make_room(key_, expected_bytes));
  // mkdtemp lets only the owner in, which suits copies of private pictures.
  std::string name = (entries_folder() / draft_prefix).string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return false;
  folder_ = name;
  // Other runs see the draft once it has a manifest, and by then it is locked.
  lock_ = locked(folder_, LOCK_SH);
  bool opened = write_manifest();
  for (size_t i = 0; i < files_.size(); ++i) {
    const fs::path path = folder_ / std::to_string(i);
    files_[i] = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    opened = opened && files_[i];
  }
  if (!opened) remove_entry(std::exchange(folder_, {}));
  return opened;
}

void CacheDraft::open_in_temporary_folder() {
  std::error_code ignored;
  const fs::path folder = fs::temp_directory_path(ignored);
  room_ = static_cast<int64_t>(std::min(temporary_limit, free_bytes(folder) / 2));
  for (Descriptor& file : files_) {
    std::string name = (folder / "rectifier-XXXXXX").string();
    file = Descriptor(folder.empty() ? -1 : mkostemp(name.data(), O_CLOEXEC));
    if (file) unlink(name.c_str());
  }
}

bool CacheDraft::reserve(uint64_t bytes) { return (room_ -= static_cast<int64_t>(bytes)) >= 0; }

std::optional<uint64_t> CacheDraft::append(size_t part, Bytes bytes) {
  const int file = files_[part].number();
  const uint64_t start = sizes_[part];
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written =
        pwrite(file, &bytes[done], bytes.size() - done, static_cast<off_t>(start + done));
    if (written > 0) {
      done += written;
    } else if (errno != EINTR) {
      room_ = 0;
      [[maybe_unused]] const int ignored = ftruncate(file, static_cast<off_t>(start));
      return std::nullopt;
    }
  }
  sizes_[part] += bytes.size();
#ifdef __linux__
  // Starting the disk now leaves little for finish() to wait for.
  constexpr uint64_t stride = 8 << 20;
  if (start / stride != sizes_[part] / stride) {
    sync_file_range(file, 0, static_cast<off_t>(sizes_[part] / stride * stride),
                    SYNC_FILE_RANGE_WRITE);
  }
#endif
  return start;
}

bool CacheDraft::write_manifest() const {
  std::ofstream manifest(folder_ / manifest_name);
  for (const uint64_t size : sizes_) manifest << size << '\n';
  return manifest.flush().good();
}

std::shared_ptr<const CacheEntry> CacheDraft::finish(bool publish) {
  const auto on_disk = [](const Descriptor& file) { return fsync(file.number()) == 0; };
  if (publish && !folder_.empty() && std::ranges::all_of(files_, on_disk) && write_manifest()) {
    for (const Listed& entry : list_entries()) {
      if (entry.named(subject_prefix(key_.subject))) remove_unless_in_use(entry.path);
    }
    // This fails if another run has just published the same entry, which is as good.
    const fs::path path = entry_path(key_);
    if (!fs::exists(path / manifest_name)) remove_unless_in_use(path);
    if (rename(folder_.c_str(), path.c_str()) == 0) folder_.clear();
  }
  return std::make_shared<CacheEntry>(std::move(lock_), files_);
}

void remember(CacheKey key, Bytes bytes) {
  CacheDraft draft(key, 1, bytes.size());
  const std::array checksum{hash_bytes(bytes)};
  draft.finish(draft.reserve(bytes.size()) && draft.append(0, bytes_of(checksum)) &&
               draft.append(0, bytes));
}

std::optional<std::vector<uint8_t>> recall(CacheKey key) {
  const auto entry = CacheEntry::find(key);
  if (!entry || entry->part(0).size() < 8) return std::nullopt;
  const Bytes bytes = entry->part(0).subspan(8);
  if (number_at(entry->part(0), 0, 8) != hash_bytes(bytes)) return std::nullopt;
  return std::vector(bytes.begin(), bytes.end());
}

}  // namespace rectifier::data
