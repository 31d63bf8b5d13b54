#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Numbers, names and tables as a terminal shows them.
namespace rectifier::cli {

/// The text with its control characters written out, so that a name cannot steer the terminal.
std::string printable(std::string_view text);

/// "1,281,167"
std::string grouped(int64_t number);
/// "12.50%"
std::string percent(double fraction);
/// "42s", "3m 07s", "2h 05m"
std::string duration(double seconds);
/// "232.6 MB", in units of 2^20 bytes.
std::string megabytes(size_t bytes);
/// A line that says how many `things` a list left out; empty if it showed them all.
std::string more_line(size_t count, size_t shown, std::string_view things);

class Table {
 public:
  /// A heading that starts with '>' makes its column right-aligned.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace rectifier::cli
