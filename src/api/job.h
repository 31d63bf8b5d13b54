#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/training_data.h"
#include "rectifier/data.h"
#include "rectifier/observer.h"

// Small things that every job needs.
namespace rectifier::api {

/// The option's value, or `otherwise` if it has none. Refuses one outside [1, most].
int count_option(std::optional<int> value, std::string_view option, int most, int otherwise);

/// In any letter case.
bool has_extension(const std::filesystem::path& path, const char* extension);

/// Refuses to write over a file of another kind than `extension`: that is a slip, not a wish.
void require_replaceable(const std::filesystem::path& path, std::string_view option,
                         const char* extension);

/// Throws Stopped if the observer asks.
void stop_if_requested(Observer& observer);

/// Passes the first reading of a data set on to the observer, who may stop it.
data::Progress reading_progress(Observer& observer);

std::vector<SkippedFile> skipped_files(const std::vector<data::Skipped>& skipped);

/// Warns by name of the first few.
void warn_of_skipped(const std::vector<data::Skipped>& skipped, Observer& observer);

/// A sentence if the classes' sizes differ enough to matter; otherwise empty.
std::string imbalance_warning(const data::TrainingData& data);

/// A name for a file in the cache, made from what it stands for.
std::string fingerprint(std::string_view bytes);

}  // namespace rectifier::api
