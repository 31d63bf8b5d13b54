#pragma once

#include <nlohmann/json.hpp>
#include <string>

// Only sources include this, since it is slow to compile.
namespace rectifier::model {

using Json = nlohmann::json;

/// Bytes that are not UTF-8 become U+FFFD.
inline std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rectifier::model
