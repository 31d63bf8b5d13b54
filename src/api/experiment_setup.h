#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/view.h"
#include "model/graph.h"
#include "rectifier/observer.h"
#include "rectifier/protocol.h"
#include "reproduce/experiment.h"
#include "train/settle.h"

// An experiment's variants, settled for the data at hand.
namespace rectifier::api {

struct ExperimentData {
  std::optional<std::filesystem::path> path;
  std::string words = "random pixels and labels";
  std::string fingerprint;  ///< of the images' names, labels and sizes
  train::DataFacts facts;
  int64_t validation_images = 0;  ///< 0 where each run holds some out
  double chance_error = 0;

  ExperimentData() = default;
  ExperimentData(const std::filesystem::path& data, ThreadPool& pool, Observer& observer);
};

struct Setup {
  train::Recipe recipe;  ///< settled
  model::Graph graph;
  data::View view;
  TestProtocol protocol;
  std::vector<std::string> signature;  ///< see reproduce::Outcome
  std::string words;

  int batch = 0;
  int64_t epoch_steps = 0;
  double training_images = 0;  ///< in all of a run's epochs
  /// A run's validation and its final test, counted in passes of one input.
  double validation_passes = 0;
  double test_passes = 0;
};

/// One for each variant. Refuses any that could not run, and names it.
std::vector<Setup> set_up(const reproduce::Experiment& experiment, const ExperimentData& data);

/// The variant's recipe keys as "key=value". Its own network, if it has one, is written to
/// `folder`.
std::vector<std::string> settings_of(const reproduce::Variant& variant,
                                     const std::filesystem::path& folder);

/// Where settings_of() writes that network.
std::filesystem::path network_file(const reproduce::Variant& variant,
                                   const std::filesystem::path& folder);

}  // namespace rectifier::api
