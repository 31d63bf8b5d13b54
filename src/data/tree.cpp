#include "data/tree.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <iterator>

#include "base/shape.h"
#include "data/file_names.h"
#include "data/unpack.h"

namespace rectifier::data {
namespace fs = std::filesystem;
namespace {

/// A folder to list, and the real paths of the links that led to it.
struct Folder {
  std::string name;
  fs::path real;
  std::vector<fs::path> trail;
};

struct Listing {
  /// Sorted, and not yet known to the Storage.
  std::vector<File> files;
  std::vector<Folder> folders;
};

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

void add_subfolder(const Folder& parent, std::string_view name, bool maybe_link, Listing& listing) {
  Folder child{fmt::format("{}{}/", parent.name, name), parent.real / name, parent.trail};
  std::error_code error;
  if (maybe_link && fs::is_symlink(child.real, error)) {
    child.real = fs::canonical(child.real, error);
    child.trail.push_back(parent.real);
    const auto leads_back = [&](const fs::path& before) { return is_within(before, child.real); };
    if (std::ranges::any_of(child.trail, leads_back)) return;
  }
  listing.folders.push_back(std::move(child));
}

bool is_folder(DIR* folder, const dirent& entry) {
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status{};
  return fstatat(dirfd(folder), entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

/// std::filesystem's iterator builds a whole path for each entry, which is slow.
Listing list_folder(const Folder& folder, const Tree& tree, const Heed& heed) {
  const auto close = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> handle(opendir(folder.real.c_str()));
  const auto next = [&] {
    errno = 0;
    return readdir(handle.get());
  };
  Listing listing;
  while (const dirent* entry = handle ? next() : nullptr) {
    heed();
    const bool subfolder = is_folder(handle.get(), *entry);
    if (is_clutter(entry->d_name, subfolder)) continue;
    if (subfolder) {
      add_subfolder(folder, entry->d_name, entry->d_type != DT_DIR, listing);
    } else {
      listing.files.push_back({folder.name + entry->d_name});
    }
  }
  if (errno != 0) {
    const std::string reason = std::generic_category().message(errno);
    refuse("Cannot list {} ({}); check its permissions.", tree.path_of(folder.name), reason);
  }
  std::ranges::sort(listing.files, {}, &File::name);
  tree.for_each_in_runs(listing.files.size(), [&](size_t i) {
    auto& [name, location] = listing.files[i];
    location =
        Storage::look_up(dirfd(handle.get()), &name[folder.name.size()]).value_or(Location{});
  });
  return listing;
}

bool has_clutter(std::string_view path) {
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (path.substr(0, slash) != ".." && is_clutter(path.substr(0, slash), true)) return true;
    path.remove_prefix(slash + 1);
  }
  return is_clutter(path, false);
}

void require_few_enough(size_t count, const Storage& storage) {
  if (count > max_files) {
    refuse("{} holds over {} files, which is the limit; name a part of it.", storage.path_of(""),
           max_files);
  }
}

}  // namespace

void Tree::for_each_in_runs(size_t count, FunctionRef<void(size_t)> body) const {
  constexpr size_t run = 256;
  pool_.parallel_for(static_cast<int64_t>(divide_up(count, run)), [&](int64_t index, int) {
    heed_();
    for (size_t i = index * run; i < std::min(count, (index + 1) * run); ++i) body(i);
  });
}

Tree::Tree(const fs::path& base, ThreadPool& pool, const Heed& heed)
    : pool_(pool), heed_(heed), storage_(std::make_shared<Storage>(base)) {}

const File* Tree::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(files_, name, {}, &File::name);
  return found != files_.end() && found->name == name ? &*found : nullptr;
}

bool Tree::covers(std::string_view name) const {
  return base_listed_ && !name.starts_with('/') && !name.starts_with("../") && !has_clutter(name);
}

void Tree::add_file(const std::string& name) {
  if (const auto location = storage_->look_up(name)) {
    files_.insert(std::ranges::lower_bound(files_, name, {}, &File::name),
                  {name, storage_->add_file(name, *location)});
  }
}

void Tree::add_folder(const std::string& folder) {
  base_listed_ = base_listed_ || folder.empty();
  size_t folders_seen = 0;
  std::error_code ignored;
  std::vector<Folder> level{{folder, fs::weakly_canonical(path_of(folder + "."), ignored)}};
  while (!level.empty()) {
    std::ranges::sort(level, {}, &Folder::name);
    std::vector<Listing> listings(level.size());
    const auto list = [&](int64_t i, int) { listings[i] = list_folder(level[i], *this, heed_); };
    // The threads share out many folders, or the files of each of a few.
    if (std::ssize(level) >= 4 * pool_.size()) {
      pool_.parallel_for(std::ssize(level), list);
    } else {
      for (int64_t i = 0; i < std::ssize(level); ++i) list(i, 0);
    }
    std::vector<Folder> next;
    for (size_t i = 0; i < level.size(); ++i) {
      auto [files, folders] = std::move(listings[i]);
      if (files.empty() && folders.empty()) empty_folders_.push_back(level[i].name);
      for (File& file : files) file.location = storage_->add_file(file.name, file.location);
      std::ranges::move(files, std::back_inserter(files_));
      std::ranges::move(folders, std::back_inserter(next));
    }
    folders_seen += next.size();
    require_few_enough(files_.size() + folders_seen, *storage_);
    level = std::move(next);
  }
  sort();
}

void Tree::add_neighbours(FunctionRef<bool(std::string_view name)> wanted) {
  for (const File& file : list_folder({"", path_of(".")}, *this, heed_).files) {
    if (wanted(file.name) && find(file.name) == nullptr) add_file(file.name);
  }
}

/// Of two members with one name, as in a tar that was appended to, the later one stays.
void Tree::sort() {
  if (!std::ranges::is_sorted(files_, {}, &File::name)) {
    std::ranges::stable_sort(files_, {}, &File::name);
  }
  const auto same = [](const File& a, const File& b) { return a.name == b.name; };
  files_.erase(files_.begin(), std::unique(files_.rbegin(), files_.rend(), same).base());
  std::ranges::sort(empty_folders_);
}

bool Tree::expand_archives(FileFilter wanted) {
  std::vector<File> archives;
  std::ranges::copy_if(files_, std::back_inserter(archives), wanted);
  if (archives.empty()) return false;
  std::erase_if(files_, wanted);
  const std::vector<Container> contents = open(archives);
  const auto members = list_archives(*storage_, archives, contents, pool_, heed_);
  for (size_t i = 0; i < archives.size(); ++i) {
    const int32_t container = storage_->add_container(contents[i]);
    require_few_enough(files_.size() + members[i].size(), *storage_);
    for (auto [name, location] : members[i]) {
      if (has_clutter(name)) continue;
      location.container = container;
      location.stamp = hash_numbers({archives[i].location.stamp, location.stamp});
      files_.push_back({archives[i].name + '/' + name, location});
    }
  }
  sort();
  return true;
}

std::vector<Container> Tree::open(const std::vector<File>& files) const {
  return unpack(*storage_, files, heed_);
}

std::vector<uint8_t> Tree::mark_images() const {
  std::vector<uint8_t> marks(files_.size());
  for_each_in_runs(files_.size(), [&](size_t i) {
    std::vector<uint8_t> buffer;
    try {
      marks[i] = static_cast<uint8_t>(
          has_image_extension(files_[i].name) ||
          is_image(storage_->read(files_[i].location, signature_bytes, buffer)));
    } catch (const Unreadable&) {
      marks[i] = 0;
    }
  });
  return marks;
}

}  // namespace rectifier::data
