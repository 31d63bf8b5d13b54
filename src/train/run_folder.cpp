#include "train/run_folder.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace rectifier::train {
namespace {

namespace fs = std::filesystem;

constexpr const char* lock_name = ".lock";
constexpr size_t longest_data_name = 100;

bool is_leftover(const fs::path& path) {
  return path.filename().string().starts_with('.') &&
         (path.extension() == ".partial" || path.extension() == ".staged");
}

/// Holds nothing, or only what a process leaves that was killed before it wrote config.toml.
bool is_unused(const fs::path& folder) {
  return std::ranges::all_of(fs::directory_iterator(folder), [&](const fs::directory_entry& entry) {
    return entry.path().filename() == lock_name || entry.path() == RunFiles{folder}.source() ||
           is_leftover(entry.path());
  });
}

/// True if it made the folder, which only one of several processes can.
bool make_folder(const fs::path& folder) {
  std::error_code error;
  if (folder.has_parent_path()) fs::create_directories(folder.parent_path(), error);
  const bool made = !error && fs::create_directory(folder, error);
  if (error) {
    refuse("Cannot make the folder {} ({}); choose another with --out.", folder.string(),
           error.message());
  }
  return made;
}

[[noreturn]] void refuse_occupied(const RunFiles& files) {
  if (fs::exists(files.config())) {
    refuse("{} already holds a run; choose another --out, or go on with: {}", files.folder.string(),
           files.resume_command());
  }
  refuse("{} is not empty; choose a new folder with --out.", files.folder.string());
}

/// "photos" for photos/, photos.zip and photos.tar.gz.
std::string data_name(const fs::path& data) {
  const fs::path name = fs::is_directory(data) ? data.filename() : data.stem().stem();
  const bool usable = !name.empty() && name.string().size() <= longest_data_name;
  return usable ? name.string() : "data";
}

fs::path without_final_slash(const fs::path& path) {
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

fs::path RunFiles::staged_best(int epoch) const {
  return folder / fmt::format(".best-{}.staged", epoch);
}

std::string RunFiles::resume_command() const {
  std::string word;
  bool plain = true;
  for (const char letter : folder.string()) {
    plain = plain && (std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
                      std::string_view("/._-").find(letter) != std::string_view::npos);
    word += letter == '\'' ? "'\\''" : std::string(1, letter);
  }
  return fmt::format("{2}rectifier train --resume {0}{1}{0}{3}", plain ? "" : "'", word, launcher,
                     resume_options);
}

RunFolder::RunFolder(const fs::path& path, bool made) : RunFiles{path}, made_(made) {
  std::FILE* file = std::fopen((path / lock_name).c_str(), "ae");
  if (file == nullptr) {
    refuse("Cannot write in {} ({}); use a folder that can be written to.", path.string(),
           std::generic_category().message(errno));
  }
  lock_.reset(file, std::fclose);
  // Some network file systems have no locks; only a lock that is held is a reason to refuse.
  if (flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("Another run is using {}; wait for it to end, or choose another --out.", path.string());
  }
}

RunFolder RunFolder::create(const fs::path& folder) {
  const RunFiles files{without_final_slash(folder)};
  const bool made = make_folder(files.folder);
  // Somebody else's folder does not even get a lock file.
  if (!is_unused(folder) && !fs::exists(folder / lock_name)) refuse_occupied(files);
  RunFolder run(files.folder, made);
  if (!is_unused(folder)) refuse_occupied(files);
  run.recover(0);
  return run;
}

RunFolder RunFolder::create_for(const fs::path& data) {
  const fs::path place = fs::canonical(data);
  const bool inside = *fs::current_path().lexically_relative(place).begin() != "..";
  const fs::path runs = inside ? place.parent_path() / "runs" : "runs";
  const std::string name = data_name(without_final_slash(fs::absolute(data).lexically_normal()));
  for (int number = 1;; ++number) {
    const fs::path folder = runs / fmt::format("{}-{}", name, number);
    if (!fs::exists(fs::symlink_status(folder)) && make_folder(folder)) return {folder, true};
  }
}

RunFolder RunFolder::open(const fs::path& folder) {
  if (!fs::exists(RunFiles{folder}.config())) {
    refuse("{} holds no run, since it has no config.toml; check the path, or start a new run.",
           folder.string());
  }
  return {without_final_slash(folder), false};
}

void RunFolder::recover(int best_epoch) const {
  if (fs::exists(staged_best(best_epoch))) fs::rename(staged_best(best_epoch), best());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (is_leftover(entry.path())) fs::remove(entry.path());
  }
  if (fs::exists(last()) || !fs::exists(config())) fs::remove(source());
}

void RunFolder::discard() const {
  std::error_code ignored;
  for (const fs::path& path : {config(), split(), source(), folder / lock_name})
    fs::remove(path, ignored);
  if (made_) fs::remove(folder, ignored);
}

}  // namespace rectifier::train
