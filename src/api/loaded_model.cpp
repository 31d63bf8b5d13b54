#include <algorithm>
#include <mutex>

#include "api/guesses.h"
#include "api/inference.h"
#include "api/job.h"
#include "api/memory_images.h"
#include "api/protocol.h"
#include "base/error.h"
#include "rectifier/model.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

enum class Output : uint8_t { probabilities, features };

using RowReceiver = FunctionRef<void(const std::string& path, std::span<const float> row)>;

bool is_path(const ImageSource& image) { return std::holds_alternative<fs::path>(image); }

/// A model's file is mapped, and may be overwritten in place during a long life.
void copy_out_of_file(model::Model& model) {
  std::vector<model::Values> copies;
  for (int index = 0; index < std::ssize(model.graph.parameters); ++index) {
    const model::Values mapped = model.weights(index);
    copies.push_back(model::Values::own({mapped.numbers.begin(), mapped.numbers.end()}));
  }
  model.weights = [copies = std::move(copies)](int index) { return copies[index]; };
  model.velocities = model.squares = model.averages = {};
}

}  // namespace

class LoadedModel::State {
 public:
  State(const LoadOptions& options, Observer& observer)
      : classifier_(options.model, options.protocol),
        compute_(options.compute),
        pool_(api::thread_count(compute_.threads)) {
    copy_out_of_file(classifier_.model);
    std::ranges::for_each(classifier_.with, copy_out_of_file);
    classifying_.backend = api::open_backend(compute_, pool_, observer);
    classifier_.announce(observer);
  }

  const model::Model& model() const { return classifier_.model; }

  /// Neighbours that are all paths, or all in memory, run together.
  void run(const ImageBatch& batch, Output output, Observer& observer, RowReceiver receive) {
    const std::scoped_lock turn(mutex_);
    const auto& images = batch.images;
    for (size_t first = 0, end = 0; first < images.size(); first = end) {
      while (end < images.size() && is_path(images[end]) == is_path(images[first])) ++end;
      const data::Dataset dataset =
          list(std::span(images).subspan(first, end - first), first, observer);
      for (const std::string& note : dataset.notes) observer.warning(note);
      const auto skip = [&](std::span<const data::Skipped> files) {
        for (const data::Skipped& file : files) {
          if (!batch.skip_unreadable) refuse("{} {}; give a good image.", file.path, file.reason);
          api::warn_of_skipped({file}, observer);
        }
      };
      skip(dataset.skipped);
      api::infer(inference(dataset, output), pool_, observer, [&](const evaluate::Results& done) {
        skip(done.skipped);
        for (size_t row = 0; row < done.items.size(); ++row) {
          receive(dataset.items[done.items[row]].name,
                  output == Output::features ? done.features_of(row) : done.probabilities_of(row));
        }
      });
    }
  }

  ImageRows rows(const ImageBatch& batch, Output output, Observer& observer) {
    const model::Graph& graph = model().graph;
    ImageRows rows{.width = output == Output::features ? graph.features() : graph.classes()};
    run(batch, output, observer, [&](const std::string& path, std::span<const float> row) {
      rows.paths.push_back(path);
      rows.values.insert(rows.values.end(), row.begin(), row.end());
    });
    return rows;
  }

 private:
  data::Dataset list(std::span<const ImageSource> images, size_t first, Observer& observer) {
    if (!is_path(images.front())) return api::memory_images(images, first);
    std::vector<fs::path> paths;
    for (const ImageSource& image : images) paths.push_back(std::get<fs::path>(image));
    return data::list_images(paths, pool_, [&] { api::stop_if_requested(observer); });
  }

  api::Inference inference(const data::Dataset& dataset, Output output) {
    if (output == Output::features) {
      return {.task = "Embedding",
              .model = model(),
              .dataset = dataset,
              .compute = compute_,
              .features = true,
              .kept = &embedding_};
    }
    return {.task = "Predicting",
            .model = model(),
            .dataset = dataset,
            .compute = compute_,
            .protocol = classifier_.protocol,
            .with = classifier_.with,
            .kept = &classifying_};
  }

  api::Classifier classifier_;
  Compute compute_;
  ThreadPool pool_;
  api::Kept classifying_;
  api::Kept embedding_;
  std::mutex mutex_;
};

LoadedModel::LoadedModel(const LoadOptions& options, Observer& observer)
    : state_(std::make_unique<State>(options, observer)) {}
LoadedModel::~LoadedModel() = default;
LoadedModel::LoadedModel(LoadedModel&&) noexcept = default;
LoadedModel& LoadedModel::operator=(LoadedModel&&) noexcept = default;

const std::vector<std::string>& LoadedModel::classes() const { return state_->model().classes; }

std::vector<Prediction> LoadedModel::predict(const ImageBatch& batch, std::optional<int> top,
                                             Observer& observer) {
  const int count = api::guess_count(top, state_->model());
  std::vector<Prediction> predictions;
  state_->run(batch, Output::probabilities, observer,
              [&](const std::string& path, std::span<const float> row) {
                predictions.push_back({path, api::guesses(row, classes(), count)});
              });
  return predictions;
}

ImageRows LoadedModel::probabilities(const ImageBatch& batch, Observer& observer) {
  return state_->rows(batch, Output::probabilities, observer);
}

ImageRows LoadedModel::embed(const ImageBatch& batch, Observer& observer) {
  return state_->rows(batch, Output::features, observer);
}

}  // namespace rectifier
