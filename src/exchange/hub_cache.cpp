#include "exchange/hub_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <memory>
#include <span>
#include <thread>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "exchange/http.h"

// models--OWNER--NAME/refs/REVISION holds a commit, and snapshots/COMMIT/FILE links to blobs/HASH.
namespace rectifier::exchange {
namespace {

namespace fs = std::filesystem;

constexpr size_t sha1_digits = 40;
constexpr size_t sha256_digits = 64;

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// The hash with that many digits. Git's covers a header as well as the contents.
std::string hash_of(std::string_view contents, size_t digits) {
  const bool git = digits == sha1_digits;
  const std::string header = git ? fmt::format("blob {}{}", contents.size(), '\0') : "";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_DigestInit(state.get(), git ? EVP_sha1() : EVP_sha256());
  EVP_DigestUpdate(state.get(), header.data(), header.size());
  EVP_DigestUpdate(state.get(), contents.data(), contents.size());
  EVP_DigestFinal(state.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(digits / 2), ""));
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_hash(const fs::path& path, const std::string& hash) {
  return is_content_hash(hash) && is_file(path) &&
         hash_of(MappedFile(path).text(), hash.size()) == hash;
}

/// A path from the environment, where a leading ~ has often escaped the shell.
fs::path path_from(const char* variable) {
  const std::string path = environment(variable);
  return path.starts_with("~/") ? environment("HOME") + path.substr(1) : path;
}

fs::path cache_root() {
  const fs::path given = path_from("HF_HUB_CACHE");
  return given.empty() ? hub_home() / "hub" : given;
}

/// Makes the folder that `path` lies in.
fs::path prepared(fs::path path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    refuse("Cannot create {} ({}); set HF_HOME to a folder that can be written to.",
           path.parent_path().string(), error.message());
  }
  return path;
}

/// Keeps two processes from downloading the same contents. The cache stays right without it, so a
/// file system that has no locks will do.
class DownloadLock {
 public:
  DownloadLock(const fs::path& path, const std::function<void()>& waiting)
      : file_(std::fopen(path.c_str(), "ae"), [](FILE* file) { std::fclose(file); }) {
    while (file_) {
      held_ = flock(fileno(file_.get()), LOCK_EX | LOCK_NB) == 0;
      if (held_ || errno != EWOULDBLOCK) return;
      waiting();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  bool held() const { return held_; }

 private:
  std::unique_ptr<FILE, void (*)(FILE*)> file_;
  bool held_ = false;
};

/// Removes what killed processes left of their downloads of `blob`.
void sweep(const fs::path& blob) {
  const std::string stem = fmt::format(".{}.", blob.filename().string());
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob.parent_path(), ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(stem) || name.starts_with("." + stem)) fs::remove(entry.path(), ignored);
  }
}

/// A hidden name beside `path`, for what is to take its place.
class Candidate {
 public:
  explicit Candidate(const fs::path& path)
      : final_(path),
        path_(path.parent_path() / fmt::format(".{}.{}", path.filename().string(), getpid())) {
    unlink(path_.c_str());
  }
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;
  ~Candidate() { unlink(path_.c_str()); }

  const fs::path& path() const { return path_; }
  void accept() const { fs::rename(path_, final_); }

 private:
  fs::path final_;
  fs::path path_;
};

}  // namespace

fs::path hub_home() {
  if (fs::path home = path_from("HF_HOME"); !home.empty()) return home;
  if (const fs::path caches = path_from("XDG_CACHE_HOME"); !caches.empty())
    return caches / "huggingface";
  if (const fs::path home = path_from("HOME"); !home.empty())
    return home / ".cache" / "huggingface";
  return cache_folder() / "huggingface";
}

bool is_commit(std::string_view text) { return is_hexadecimal(text, sha1_digits); }

bool is_content_hash(std::string_view text) {
  return is_hexadecimal(text, sha1_digits) || is_hexadecimal(text, sha256_digits);
}

HubCache::HubCache(std::string_view repository) : root_(cache_root()) {
  const size_t slash = repository.find('/');
  folder_ = root_ / fmt::format("models--{}--{}", repository.substr(0, slash),
                                repository.substr(slash + 1));
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path reference = folder_ / "refs" / revision;
  if (!is_file(reference)) return std::nullopt;
  const std::string commit(MappedFile(reference).text().substr(0, sha1_digits));
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::remember(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) write_file(prepared(folder_ / "refs" / revision), commit);
}

std::optional<fs::path> HubCache::find(const std::string& commit, const std::string& file) const {
  fs::path path = folder_ / "snapshots" / commit / file;
  if (!is_file(path)) return std::nullopt;
  if (fs::is_symlink(path)) {
    return has_hash(path, fs::read_symlink(path).filename()) ? std::optional(path) : std::nullopt;
  }
  // A copy of the cache may have files where the links were.
  for (const size_t digits : {sha256_digits, sha1_digits}) {
    if (is_file(folder_ / "blobs" / hash_of(MappedFile(path).text(), digits))) return path;
  }
  return std::nullopt;
}

fs::path HubCache::add(const std::string& commit, const std::string& file, const std::string& hash,
                       const std::function<void(const Sink&)>& download,
                       const std::function<void()>& waiting) const {
  const fs::path blob = folder_ / "blobs" / hash;
  const DownloadLock lock(prepared(root_ / ".locks" / folder_.filename() / (hash + ".lock")),
                          waiting);
  if (!has_hash(prepared(blob), hash)) {
    if (lock.held()) sweep(blob);
    const Candidate candidate(blob);
    AtomicFile contents(candidate.path());
    download([&](std::string_view piece) { contents.write(piece); });
    contents.commit();
    if (!has_hash(candidate.path(), hash)) {
      fail("The download of {} does not have the hash that the hub announced; try again.", file);
    }
    candidate.accept();
  }
  fs::path path = folder_ / "snapshots" / commit / file;
  const Candidate link(prepared(path));
  std::error_code no_links;
  fs::create_symlink(fs::path("../../blobs") / hash, link.path(), no_links);
  if (no_links) fs::copy_file(blob, link.path());
  link.accept();
  return path;
}

}  // namespace rectifier::exchange
