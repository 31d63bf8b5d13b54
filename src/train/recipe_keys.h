#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/toml_table.h"
#include "train/recipe.h"

// A recipe's members as TOML keys.
namespace rectifier::train {

/// Sets the members whose keys the table has, and returns those keys. The caller finishes the
/// table.
std::set<std::string> read_keys(model::TomlTable& table, Recipe& recipe);

using KeyValues = std::vector<std::pair<std::string, std::string>>;

/// Each key that has a value, with that value as TOML.
KeyValues toml_values(const Recipe& recipe);

/// A line for each key that has a value and an effect.
std::string to_toml(const Recipe& recipe);

/// Why `key` does nothing in this recipe, as in "without from"; empty if it does something.
std::string_view unmet_need(std::string_view key, const Recipe& recipe);

}  // namespace rectifier::train
