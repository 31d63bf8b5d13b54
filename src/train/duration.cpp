#include "train/duration.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>
#include <utility>

namespace rectifier::train {
namespace {

/// A unit is any start of its name, or that with an s: m, min, mins, minutes.
std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 5> units{
      {{"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"hrs", 3600}, {"days", 86400}}};
  if (unit.size() > 3 && unit.ends_with('s')) unit.remove_suffix(1);
  for (const auto& [name, seconds] : units) {
    if (!unit.empty() && name.starts_with(unit)) return seconds;
  }
  return {};
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  std::string plain;
  for (const unsigned char letter : text) {
    if (letter != ' ') plain += static_cast<char>(std::tolower(letter));
  }
  double total = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const char* end = std::to_address(rest.end());
    double number = -1;
    rest = {std::from_chars(std::to_address(rest.begin()), end, number).ptr, end};
    const std::string_view unit = rest.substr(0, rest.find_first_of("0123456789"));
    const std::optional<double> seconds = seconds_in(unit);
    if (number < 0 || !seconds) return {};
    total += number * *seconds;
    rest.remove_prefix(unit.size());
  }
  return total > 0 && std::isfinite(total) ? std::optional(total) : std::nullopt;
}

}  // namespace rectifier::train
