#include "model/json.h"

#include "base/error.h"

namespace rectifier::model {

Json parse_json(std::string_view text, std::string_view origin) {
  int64_t depth = 0;
  int64_t values = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') quoted = !quoted;
    if (quoted) {
      at += letter == '\\' ? 1 : 0;
      continue;
    }
    const bool opens = letter == '[' || letter == '{';
    depth += (opens ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
    values += opens || letter == ',' ? 1 : 0;
    if (depth > max_json_depth || values > max_json_values) {
      refuse("{} has JSON past the limit of {} levels or {} values; check the path.", origin,
             max_json_depth, max_json_values);
    }
  }
  return Json::parse(text);
}

}  // namespace rectifier::model
