#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/session.h"
#include "base/function_ref.h"
#include "data/dataset.h"
#include "evaluate/ensemble.h"
#include "evaluate/metrics.h"
#include "evaluate/protocol.h"
#include "evaluate/results.h"
#include "model/model_file.h"
#include "rectifier/data.h"

namespace rectifier::api {

/// The device and the plans, for a caller that runs the same models and protocol again. The models
/// and the pool must outlive it.
struct Kept {
  std::unique_ptr<backend::Backend> backend;
  std::optional<evaluate::Ensemble> ensemble;
};

struct Inference {
  std::string task;  ///< for progress reports
  const model::Model& model;
  const data::Dataset& dataset;  ///< every item is read, whatever its split
  Compute compute;
  bool strict = false;  ///< refuse the first skipped file
  /// Also give the last hidden layer of `model`, for the centre view at the model's own frame,
  /// whatever the protocol.
  bool features = false;
  evaluate::Protocol protocol;
  std::span<const model::Model> with;  ///< the other members of an ensemble
  /// The order of the probabilities, if it is not that of `model`.
  std::span<const std::string> classes;
  Kept* kept = nullptr;  ///< what it lacks is filled in
  /// They share the images, and only the first gets any results.
  const cluster::Ranks& ranks = alone();
};

/// Refuses unless all ranks have the same models, protocol and images.
void require_same_job(const Inference& inference, ThreadPool& pool);

/// Each machine's first rank lists them first, so that an archive is unpacked there once.
data::Dataset list_images(const std::vector<std::filesystem::path>& paths,
                          const cluster::Ranks& ranks, ThreadPool& pool, Observer& observer);

using Receiver = FunctionRef<void(const evaluate::Results&)>;

/// Runs the models on each item, in order, and goes on past unreadable files. It opens the device,
/// reports progress, and throws Stopped if the observer asks.
void infer(const Inference& inference, ThreadPool& pool, Observer& observer, Receiver receive);

/// require_same_job() and infer() on what list_images() found. It warns of each unreadable file as
/// it comes to it.
std::vector<SkippedFile> infer_on_files(const Inference& inference, ThreadPool& pool,
                                        Observer& observer, Receiver receive);

struct Scored {
  std::vector<evaluate::ImageOutcome> outcomes;  ///< of the readable items, in order
  Metrics metrics;
  std::vector<data::Skipped> skipped;  ///< the unreadable items; no warning has been given
};

/// infer() on items that are labelled in the model's order. Refuses if over a tenth of them, or a
/// whole class, cannot be read. `receive` sees each batch too.
Scored score(const Inference& inference, ThreadPool& pool, Observer& observer, Receiver receive);

}  // namespace rectifier::api
