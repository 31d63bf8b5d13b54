#include "data/csv.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "data/file_names.h"

namespace rectifier::data {
namespace {

constexpr auto npos = std::string_view::npos;

bool needs_guard(std::string_view text) {
  const size_t first = text.find_first_not_of("' ");
  return first != npos && std::string_view("=+-@\t\r\n").find(text[first]) != npos;
}

/// Also takes off the no-break spaces that pasted cells carry.
std::string_view trimmed(std::string_view text) {
  for (size_t before = npos; before != text.size();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\xC2\xA0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), ends_{separator, '\n', '\r'} {}

  /// False at the end of the text, at a quote that is never closed, or past the last column
  /// that is allowed.
  bool next(std::vector<std::string>& fields) {
    fields.clear();
    line_ = next_line_;
    if (rest_.empty()) return false;
    do {
      if (fields.size() == max_columns || !read_field(fields.emplace_back())) return false;
    } while (take(ends_[0]));
    take('\r');
    take('\n');
    ++next_line_;
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    return true;
  }

  size_t line() const { return line_; }
  bool finished() const { return rest_.empty(); }

 private:
  bool take(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  bool read_field(std::string& field) {
    while (take(' ')) {
    }
    for (bool first = true; rest_.starts_with('"'); first = false) {
      const size_t close = rest_.find('"', 1);
      if (close == npos) return false;
      const std::string_view quoted = rest_.substr(1, close - 1);
      field.append(first ? "" : "\"").append(quoted);
      next_line_ += std::ranges::count(quoted, '\n');
      rest_.remove_prefix(close + 1);
    }
    const size_t length = std::ranges::find_first_of(rest_, ends_) - rest_.begin();
    field += trimmed(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return true;
  }

  std::string_view rest_;
  std::array<char, 3> ends_;
  size_t line_ = 1;
  size_t next_line_ = 1;
};

/// The separator that splits most of the first rows, if it splits half of them.
char separator_of(std::string_view text, char otherwise) {
  char best = otherwise;
  size_t most = 0;
  for (const char separator : {'\t', ';', ',', '|'}) {
    RowReader reader(text.substr(0, 1 << 16), separator);
    size_t rows = 0;
    size_t split = 0;
    for (std::vector<std::string> fields; reader.next(fields);) {
      rows += fields.empty() ? 0 : 1;
      split += fields.size() > 1 ? 1 : 0;
    }
    if (split > most && 2 * split >= rows) {
      best = separator;
      most = split;
    }
  }
  return best;
}

/// With blanks between the columns, a path and a label may still hold blanks of their own. The
/// path ends at its extension.
void join_words(std::vector<std::string>& words) {
  const auto last = std::ranges::find_if(words, has_image_extension);
  if (words.size() <= 2 || last == words.end() || last + 1 == words.end()) return;
  std::vector<std::string> fields(2);
  for (auto word = words.begin(); word != words.end(); ++word) {
    std::string& field = fields[word <= last ? 0 : 1];
    field += field.empty() ? *word : " " + *word;
  }
  words = std::move(fields);
}

/// "Class name" and "class_name" are both "classname".
std::string heading_key(std::string_view heading) {
  std::string key = lower_case(heading);
  std::erase_if(key, [](char letter) { return letter < 'a' || letter > 'z'; });
  return key;
}

}  // namespace

std::optional<size_t> column_called(const std::vector<std::string>& header,
                                    std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    const auto found = std::ranges::find(header, key, heading_key);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

std::string csv_field(std::string_view text) {
  std::string field(needs_guard(text) ? "'" : "");
  field += text;
  if (field.find_first_of("\",;|\t\r\n") == npos && trimmed(field) == field) return field;
  std::string quoted = "\"";
  for (const char letter : field) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string_view without_formula_guard(std::string_view field) {
  return field.starts_with('\'') && needs_guard(field) ? field.substr(1) : field;
}

void read_table(std::string_view bytes, std::string_view name, const RowVisitor& visit,
                char otherwise) {
  if (bytes.find('\0') != npos) refuse("{} is not UTF-8 text; save it as CSV UTF-8.", name);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  const char separator = separator_of(bytes, otherwise);
  RowReader reader(bytes, separator);
  std::vector<std::string> fields;
  while (reader.next(fields)) {
    if (separator == ' ') join_words(fields);
    if (!fields.empty()) visit(fields, reader.line());
  }
  if (fields.size() == max_columns) {
    refuse("Line {} of {} has over {} columns, which is the limit; check the path.", reader.line(),
           name, max_columns);
  }
  if (!reader.finished()) {
    refuse("Line {} of {} opens a quote that is never closed; close it.", reader.line(), name);
  }
}

}  // namespace rectifier::data
