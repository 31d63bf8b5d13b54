#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "reproduce/findings.h"

// The JSON files of an experiment's folder.
namespace rectifier::reproduce {

void save_outcome(const std::filesystem::path& file, const Outcome& outcome);

/// Nothing if there is no such file. Refuses a damaged or later one.
std::optional<Outcome> load_outcome(const std::filesystem::path& file);

/// The text of results.json, on one line.
std::string results_json(const Findings& findings);

/// The experiment that wrote a results.json; nothing if the file is missing or another program's.
std::optional<std::string> experiment_in(const std::filesystem::path& results);

}  // namespace rectifier::reproduce
