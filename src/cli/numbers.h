#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>

#include "rectifier/error.h"

namespace rectifier::cli {

/// Decimal only, so that "010" is ten.
template <class Number>
Number parse_number(const std::string& text, const std::string& option) {
  Number number{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  if (error != std::errc() || end != last || !std::isfinite(static_cast<double>(number))) {
    throw InputError(fmt::format("{} takes a {}, not '{}'.", option,
                                 std::is_integral_v<Number> ? "whole number" : "number", text));
  }
  return number;
}

}  // namespace rectifier::cli
