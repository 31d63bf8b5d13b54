#include "model/toml_table.h"

// toml++ 3.3 asserts on some malformed text, such as "[\n", that it otherwise goes on to refuse.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/names.h"
#include "model/json.h"

namespace rectifier::model {
namespace {

struct Document {
  toml::table root;
  std::string origin;
  bool has_lines = true;
};

/// The node as a message shows it.
std::string show(const toml::node& node) {
  constexpr size_t longest = 60;
  if (node.is_table()) return "a table";
  if (node.is_array()) return node.as_array()->empty() ? "an empty list" : "a list";
  if (node.is_string()) return toml_string(node.as_string()->get().substr(0, longest));
  if (node.is_floating_point()) return fmt::format("{:#}", node.as_floating_point()->get());
  std::ostringstream text;
  text << toml::toml_formatter(node);
  return text.str();
}

/// toml++ recurses once for each part of a dotted key, and sets no limit of its own.
void check_extent(std::string_view text, const std::string& origin) {
  constexpr int most_dots = 2000;
  if (text.size() > TomlTable::max_bytes) {
    refuse("{} is larger than {} MB, the limit for a TOML file; check the path.", origin,
           TomlTable::max_bytes >> 20);
  }
  int dots = 0;
  for (const char letter : text) {
    dots = letter == '\n' ? 0 : dots + (letter == '.' ? 1 : 0);
    if (dots > most_dots) refuse("{} has a line with over {} dots; split it.", origin, most_dots);
  }
}

}  // namespace

struct TomlTable::State {
  std::shared_ptr<const Document> document;
  const toml::table* table = nullptr;
  std::vector<std::string> asked;

  static std::shared_ptr<State> of(Document whole) {
    auto kept = std::make_shared<const Document>(std::move(whole));
    return std::make_shared<State>(State{kept, &kept->root, {}});
  }

  const toml::node* find(std::string_view key) {
    if (std::ranges::find(asked, key) == asked.end()) asked.emplace_back(key);
    return table->get(key);
  }

  std::string where(const toml::node& node) const {
    if (!document->has_lines || &node == &document->root) return document->origin;
    return fmt::format("{}, line {}", document->origin, node.source().begin.line);
  }

  [[noreturn]] void reject(std::string_view key, const toml::node& node,
                           std::string_view wanted) const {
    refuse("{}: {} must be {}, not {}.", where(node), key, wanted, show(node));
  }

  template <class T>
  std::optional<T> exact(std::string_view key, std::string_view wanted) {
    const toml::node* node = find(key);
    if (node == nullptr) return std::nullopt;
    if (!node->is<T>()) reject(key, *node, wanted);
    return node->value<T>();
  }

  template <class T>
  T ranged(std::string_view key, const toml::node& node, T least, T most) const {
    const std::optional<T> value = node.is_number() ? node.value<T>() : std::nullopt;
    if (value && *value >= least && *value <= most) return *value;
    reject(key, node,
           fmt::format("a {}number from {} to {}", std::is_integral_v<T> ? "whole " : "", least,
                       most));
  }

  template <class T>
  std::optional<T> single(std::string_view key, T least, T most) {
    const toml::node* node = find(key);
    if (node == nullptr) return std::nullopt;
    return ranged(key, *node, least, most);
  }

  template <class T>
  std::optional<std::vector<T>> list(std::string_view key, T least, T most) {
    const toml::node* node = find(key);
    if (node == nullptr) return std::nullopt;
    const toml::array* array = node->as_array();
    if (array == nullptr || array->empty()) return std::vector{ranged(key, *node, least, most)};
    std::vector<T> values;
    for (const toml::node& item : *array) values.push_back(ranged(key, item, least, most));
    return values;
  }

  TomlTable child(std::string_view key, const toml::node& node, std::string_view wanted) const {
    if (!node.is_table()) reject(key, node, wanted);
    return TomlTable(std::make_shared<State>(State{document, node.as_table(), {}}));
  }
};

TomlTable::TomlTable(std::shared_ptr<State> state) : state_(std::move(state)) {}

TomlTable TomlTable::parse(std::string_view text, std::string origin) {
  check_extent(text, origin);
  try {
    toml::table root = toml::parse(text);
    return TomlTable(State::of({std::move(root), std::move(origin)}));
  } catch (const toml::parse_error& error) {
    refuse("{}, line {}, is not valid TOML ({}).", origin, error.source().begin.line,
           error.description());
  }
}

TomlTable TomlTable::load(const std::filesystem::path& path) {
  return parse(MappedFile(path).text(), path.string());
}

TomlTable TomlTable::assignment(std::string_view key_and_value, std::string origin) {
  check_extent(key_and_value, origin);
  const size_t equals = key_and_value.find('=');
  if (equals == std::string_view::npos || key_and_value.find('\n') != std::string_view::npos) {
    refuse("{} takes one key=value, not '{}'.", origin, key_and_value);
  }
  Document document{{}, std::move(origin), false};
  try {
    document.root = toml::parse(key_and_value);
  } catch (const toml::parse_error&) {
    const std::string quoted = fmt::format("{}={}", key_and_value.substr(0, equals),
                                           toml_string(key_and_value.substr(equals + 1)));
    document.root = parse(quoted, document.origin).state_->document->root;
  }
  return TomlTable(State::of(std::move(document)));
}

std::optional<bool> TomlTable::boolean(std::string_view key) {
  return state_->exact<bool>(key, "true or false");
}

std::optional<int64_t> TomlTable::integer(std::string_view key, int64_t least, int64_t most) {
  return state_->single(key, least, most);
}

std::optional<double> TomlTable::number(std::string_view key, double least, double most) {
  return state_->single(key, least, most);
}

std::optional<std::string> TomlTable::text(std::string_view key) {
  return state_->exact<std::string>(key, "text in quotes");
}

std::optional<std::string> TomlTable::text_or_number(std::string_view key) {
  const toml::node* node = state_->find(key);
  if (node != nullptr && node->is_integer()) return std::to_string(node->as_integer()->get());
  if (node != nullptr && node->is_floating_point()) {
    return fmt::format("{}", node->as_floating_point()->get());
  }
  return state_->exact<std::string>(key, "a number, or text in quotes");
}

std::optional<size_t> TomlTable::choice(std::string_view key,
                                        const std::vector<std::string>& names) {
  const std::optional<std::string> name = text(key);
  if (!name) return std::nullopt;
  return index_of_name(*name, names, fmt::format("{} in {}", key, where(key)));
}

std::optional<std::vector<int64_t>> TomlTable::integers(std::string_view key, int64_t least,
                                                        int64_t most) {
  return state_->list(key, least, most);
}

std::optional<std::vector<double>> TomlTable::numbers(std::string_view key, double least,
                                                      double most) {
  return state_->list(key, least, most);
}

std::optional<std::vector<std::string>> TomlTable::texts(std::string_view key) {
  constexpr std::string_view wanted = "text in quotes, or a list of such";
  const toml::node* node = state_->find(key);
  if (node == nullptr) return std::nullopt;
  const toml::array* array = node->as_array();
  if (array == nullptr || array->empty())
    return std::vector{*state_->exact<std::string>(key, wanted)};
  std::vector<std::string> values;
  for (const toml::node& item : *array) {
    if (!item.is_string()) state_->reject(key, item, wanted);
    values.push_back(item.as_string()->get());
  }
  return values;
}

std::optional<TomlTable> TomlTable::table(std::string_view key) {
  const toml::node* node = state_->find(key);
  if (node == nullptr) return std::nullopt;
  return state_->child(key, *node, "a table");
}

std::vector<TomlTable> TomlTable::tables(std::string_view key) {
  constexpr std::string_view wanted = "a list of tables";
  std::vector<TomlTable> found;
  const toml::node* node = state_->find(key);
  if (node == nullptr) return found;
  if (!node->is_array()) state_->reject(key, *node, wanted);
  for (const toml::node& item : *node->as_array())
    found.push_back(state_->child(key, item, wanted));
  return found;
}

void TomlTable::finish() const {
  for (const auto& [key, node] : *state_->table) {
    if (state_->asked.empty()) refuse("{}: no key belongs here; remove {}.", where(key), key.str());
    index_of_name(key.str(), state_->asked, fmt::format("key in {}", state_->where(node)));
  }
}

std::string TomlTable::where(std::string_view key) const {
  const toml::node* node = state_->table->get(key);
  return state_->where(node != nullptr ? *node : *state_->table);
}

std::string toml_string(std::string_view text) {
  // JSON's quoting is TOML's too, but for DEL, and it mends bytes that are not UTF-8.
  std::string quoted = dump_json(text);
  std::erase(quoted, '\x7F');
  return quoted;
}

}  // namespace rectifier::model
