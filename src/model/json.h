#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

// Only sources include this, since it is slow to compile.
namespace rectifier::model {

using Json = nlohmann::json;

constexpr int max_json_depth = 64;
constexpr int max_json_values = 4'000'000;

/// Refuses text past those limits, which as values would take tens of times its size. `origin` is
/// what the message calls it. Malformed text throws Json::exception.
Json parse_json(std::string_view text, std::string_view origin);

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rectifier::model
