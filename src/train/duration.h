#pragma once

#include <optional>
#include <string_view>

namespace rectifier::train {

/// The seconds in "90s", "10m", "1.5h" or "1h 30min". Nothing for other text, a number without a
/// unit, or a time of 0.
std::optional<double> parse_duration(std::string_view text);

}  // namespace rectifier::train
