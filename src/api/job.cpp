#include "api/job.h"

#include <strings.h>
#include <xxhash.h>

#include <algorithm>

#include "base/error.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_skipped_named = 20;
constexpr double least_reported_imbalance = 3;

}  // namespace

int count_option(std::optional<int> value, std::string_view option, int most, int otherwise) {
  if (value && (*value < 1 || *value > most)) {
    refuse("{} cannot be {}; give a number from 1 to {}.", option, *value, most);
  }
  return value.value_or(otherwise);
}

bool has_extension(const fs::path& path, const char* extension) {
  return strcasecmp(path.extension().c_str(), extension) == 0;
}

void require_replaceable(const fs::path& path, std::string_view option, const char* extension) {
  if (fs::exists(path) && !(has_extension(path, extension) && fs::is_regular_file(path))) {
    refuse("{} would replace {}, which is not a {} file; give another name.", option, path.string(),
           extension);
  }
}

void stop_if_requested(Observer& observer) {
  if (observer.stop_requested()) throw Stopped("Stopped.");
}

data::Progress reading_progress(Observer& observer) {
  return [&observer](int64_t done, int64_t total) {
    stop_if_requested(observer);
    observer.progress({"Reading images", done, total});
  };
}

std::vector<SkippedFile> skipped_files(const std::vector<data::Skipped>& skipped) {
  std::vector<SkippedFile> files;
  files.reserve(skipped.size());
  for (const data::Skipped& file : skipped) files.push_back({file.path, file.reason});
  return files;
}

void warn_of_skipped(const std::vector<data::Skipped>& skipped, Observer& observer) {
  for (size_t i = 0; i < std::min(skipped.size(), most_skipped_named); ++i) {
    observer.warning(fmt::format("Skipped {}, which {}.", skipped[i].path, skipped[i].reason));
  }
  if (skipped.size() > most_skipped_named) {
    observer.warning(fmt::format("Skipped {} files in all; 'rectifier check --json' lists them.",
                                 skipped.size()));
  }
}

std::string imbalance_warning(const data::TrainingData& data) {
  if (data.findings().imbalance < least_reported_imbalance) return {};
  const std::vector<data::ClassCount>& counts = data.findings().counts;
  const auto [least, most] = std::ranges::minmax_element(counts, {}, &data::ClassCount::train);
  const std::vector<std::string>& names = data.dataset().classes;
  return fmt::format(
      "The classes are imbalanced ('{}' has {} training images, '{}' has {}); judge by the "
      "balanced "
      "accuracy, and train with --rebalance to draw each class equally often.",
      names[most - counts.begin()], most->train, names[least - counts.begin()], least->train);
}

std::string fingerprint(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace rectifier::api
