#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace rectifier::exchange {

/// The hub's own folder, as its Python client finds it.
std::filesystem::path hub_home();

/// Git's name for a commit.
bool is_commit(std::string_view text);
/// The hub's name for a file's contents: a SHA-256, or git's SHA-1.
bool is_content_hash(std::string_view text);

/// One repository's files on this machine, laid out as the hub's Python client has them, so that
/// the two share downloads. Any number of processes may use it at once.
class HubCache {
 public:
  /// Takes the contents of a file piece by piece.
  using Sink = std::function<void(std::string_view)>;

  /// `repository` is "owner/name".
  explicit HubCache(std::string_view repository);

  const std::filesystem::path& root() const { return root_; }

  /// The commit that a branch or tag was at when it was downloaded, or the commit itself.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void remember(const std::string& revision, const std::string& commit) const;

  /// The file, if it is here and has its hash.
  std::optional<std::filesystem::path> find(const std::string& commit,
                                            const std::string& file) const;

  /// Stores what `download` gives, unless those contents are here already, and fails if they do not
  /// have `hash`. While another process downloads them, this one calls `waiting` again and again.
  std::filesystem::path add(const std::string& commit, const std::string& file,
                            const std::string& hash,
                            const std::function<void(const Sink&)>& download,
                            const std::function<void()>& waiting) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path folder_;
};

}  // namespace rectifier::exchange
