#include "base/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace rectifier {
namespace {

constexpr size_t longest_name = 200;
constexpr size_t most_names_listed = 12;

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_name(std::string_view name, const std::vector<std::string>& valid) {
  return *std::ranges::min_element(valid, {}, [&](const std::string& candidate) {
    return edit_distance(name.substr(0, longest_name), candidate);
  });
}

size_t index_of_name(std::string_view name, const std::vector<std::string>& valid,
                     std::string_view what) {
  const auto found = std::ranges::find(valid, name);
  if (found != valid.end()) return found - valid.begin();
  const std::string choices =
      valid.size() <= most_names_listed ? fmt::format(" (one of {})", fmt::join(valid, ", ")) : "";
  refuse("'{}' is not a known {}{}; did you mean '{}'?", name.substr(0, longest_name), what,
         choices, nearest_name(name, valid));
}

}  // namespace rectifier
