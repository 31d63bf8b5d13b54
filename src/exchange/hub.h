#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "exchange/hub_cache.h"
#include "rectifier/observer.h"

namespace rectifier::exchange {

/// One revision of a repository on the Hugging Face hub. What is cached is used without asking the
/// hub, so a name keeps its meaning on a machine, and needs the network once.
class HubRepository {
 public:
  /// Refuses a name that is not "hf:owner/name[@revision]".
  explicit HubRepository(const std::string& source);

  std::optional<std::filesystem::path> cached(const std::string& file) const;

  /// The cached file, downloaded first if need be. All files come from one commit. Gives nothing if
  /// the repository lacks the file.
  std::optional<std::filesystem::path> fetch(const std::string& file, Observer& observer);

 private:
  std::string source_;
  std::string name_;  ///< "owner/name"
  std::string revision_;
  HubCache cache_;
  std::optional<std::string> commit_;
};

}  // namespace rectifier::exchange
