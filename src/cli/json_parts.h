#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/observer.h"

// What the commands' JSON is made of.
namespace rectifier::cli {

using Json = nlohmann::ordered_json;

/// A file's name may hold any bytes; those that are not UTF-8 become U+FFFD.
inline std::string line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class T, class Convert>
Json array_of(const std::vector<T>& items, const Convert& convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

/// An object keyed by the items' names, which differ. It appends, since inserting would search.
template <class T, class Convert>
Json object_of(const std::vector<T>& items, const Convert& convert) {
  Json::object_t object;
  object.reserve(items.size());
  for (const T& item : items) object.emplace_back(item.name, convert(item));
  return object;
}

inline Json json_of(double number) { return number; }
Json json_of(const Scores& scores);
Json json_of(const std::vector<SkippedFile>& skipped);

template <class T>
Json json_or_null(const std::optional<T>& value) {
  return value ? json_of(*value) : Json();
}

}  // namespace rectifier::cli
