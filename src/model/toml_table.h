#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rectifier::model {

/// Reads one TOML table strictly. Ask for every key that may be there, then call finish(), which
/// refuses any other. A getter gives nothing for an absent key; it refuses a wrong type, or a value
/// outside [least, most], naming the key and its line. Copies share their state.
class TomlTable {
 public:
  static constexpr size_t max_bytes = 4 << 20;

  /// `origin` is what messages call the text: a path, "preset alexnet".
  static TomlTable parse(std::string_view text, std::string origin);
  static TomlTable load(const std::filesystem::path& path);
  /// A table of one key from a command line's "key=value". A value that is not TOML is text.
  static TomlTable assignment(std::string_view key_and_value, std::string origin);

  std::optional<bool> boolean(std::string_view key);
  std::optional<int64_t> integer(std::string_view key, int64_t least, int64_t most);
  /// Takes integers too.
  std::optional<double> number(std::string_view key, double least, double most);
  std::optional<std::string> text(std::string_view key);
  /// Text, or a number written out as text: for keys such as size = 224 or "96x128".
  std::optional<std::string> text_or_number(std::string_view key);
  /// The position in `names` of the key's text.
  std::optional<size_t> choice(std::string_view key, const std::vector<std::string>& names);

  /// A list that is not empty; a single value counts as a list of one.
  std::optional<std::vector<int64_t>> integers(std::string_view key, int64_t least, int64_t most);
  std::optional<std::vector<double>> numbers(std::string_view key, double least, double most);
  std::optional<std::vector<std::string>> texts(std::string_view key);

  /// Each of these needs its own finish().
  std::optional<TomlTable> table(std::string_view key);
  std::vector<TomlTable> tables(std::string_view key);

  /// Refuses a key that was never asked for, with the nearest that was.
  void finish() const;

  /// "net.toml, line 7": the key's place, or the table's if it has no such key.
  std::string where(std::string_view key = {}) const;

 private:
  struct State;
  explicit TomlTable(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

/// `text` as a TOML string, quotes included.
std::string toml_string(std::string_view text);

}  // namespace rectifier::model
