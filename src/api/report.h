#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "api/inference.h"
#include "rectifier/evaluate.h"
#include "rectifier/observer.h"

// The pages that jobs write. Each is replaced atomically.
namespace rectifier::api {

/// All text is plain.
struct RunReport {
  std::filesystem::path file;
  std::string title;
  std::string summary;
  std::vector<std::string> warnings;
  std::span<const Epoch> history;
  int epochs = 0;        ///< that were planned
  int best_epoch = 0;    ///< from 1; 0 if there is no history
  std::string settings;  ///< config.toml. Its absolute paths are shown as their last part
};

/// The curves alone, which is cheap enough for every epoch.
void write_run_report(const RunReport& report);

struct TrainedModel {
  std::filesystem::path file;    ///< the best model, already saved
  const data::Dataset& dataset;  ///< with the run's splits
  /// Of the best epoch's validation pass. If there are none, as when that epoch came before a
  /// resume, the validation images are scored again.
  std::span<const evaluate::ImageOutcome> outcomes;
  Compute compute;
};

/// The whole page, for a run that has ended. It plans engines of its own, so free the run's first.
/// It throws nothing: after a failure or a stop the curves stay, and the observer is warned.
void finish_run_report(const RunReport& report, const TrainedModel& model, ThreadPool& pool,
                       Observer& observer);

/// A model as `eval` scored it.
struct ScoredModel {
  std::filesystem::path path;  ///< as the user typed it. A run's folder brings its curves
  const Scored& scored;
};

struct EvaluationReport {
  std::filesystem::path file;
  const model::Model& model;     ///< of `subject`
  const data::Dataset& dataset;  ///< its notes are shown
  ScoredModel subject;
  evaluate::Protocol protocol;
  std::vector<std::filesystem::path> with;  ///< an ensemble's other members, as typed
  const Comparison* against = nullptr;
  Compute compute;
  std::vector<std::string> warnings;
};

void write_evaluation_report(const EvaluationReport& report, ThreadPool& pool, Observer& observer);

struct ShownImage {
  /// Where to read it; data::list_images() makes one of paths. If it is null or the image cannot
  /// be read, the page says so in the picture's place.
  const data::Dataset* dataset = nullptr;
  size_t item = 0;
  std::string name;     ///< shown as it is, so give no absolute path that the user did not type
  double distance = 0;  ///< of a match from its query
};

struct SearchResult {
  ShownImage query;
  std::vector<ShownImage> matches;  ///< the nearest first
};

struct SearchReport {
  /// No more queries than this are shown, so no more need be kept.
  static constexpr size_t most_queries = 200;

  std::filesystem::path file;
  std::string title;
  std::string summary;  ///< a plain sentence: what was searched, and what the distance is
  std::vector<SearchResult> results;
  size_t queries = 0;  ///< in all, if there were more than `results` holds
};

/// Shows as many of the first results as fit in 10 MB, and says so if that is not all.
void write_search_report(const SearchReport& report, ThreadPool& pool, Observer& observer);

}  // namespace rectifier::api
