#include "rectifier/predict.h"

#include <algorithm>

#include "api/inference.h"
#include "api/job.h"
#include "api/protocol.h"
#include "base/files.h"
#include "evaluate/scores.h"
#include "evaluate/tables.h"

namespace rectifier {
namespace {

constexpr int default_top = 5;

std::vector<Guess> guesses(std::span<const float> probabilities,
                           const std::vector<std::string>& classes, int top) {
  std::vector<Guess> result;
  for (const int label : evaluate::top_classes(probabilities, top)) {
    result.push_back({classes[label], probabilities[label]});
  }
  return result;
}

}  // namespace

PredictResult predict(const PredictOptions& options,
                      const std::function<void(const Prediction&)>& receive, Observer& observer) {
  const api::Classifier classifier(options.model, options.protocol);
  const model::Model& model = classifier.model;
  const int top =
      std::min(model.graph.classes(),
               api::count_option(options.top, "--top", model::limits::channels, default_top));
  std::optional<AtomicFile> csv;
  if (options.csv) {
    api::require_replaceable(*options.csv, "--csv", ".csv");
    evaluate::require_own_table(*options.csv);
    csv.emplace(*options.csv).write(evaluate::prediction_header(top));
  }
  ThreadPool pool(api::thread_count(options.compute.threads));
  const data::Dataset images = data::list_images(options.paths, pool);
  classifier.announce(observer);

  PredictResult result;
  const auto hand_over = [&](const evaluate::Results& results) {
    std::string rows;
    for (size_t row = 0; row < results.items.size(); ++row) {
      const Prediction prediction{images.items[results.items[row]].name,
                                  guesses(results.probabilities_of(row), model.classes, top)};
      if (csv) rows += evaluate::prediction_row(prediction);
      receive(prediction);
      ++result.images;
    }
    if (csv) csv->write(rows);
  };
  result.skipped = api::infer_on_files({.task = "Predicting",
                                        .model = model,
                                        .dataset = images,
                                        .compute = options.compute,
                                        .strict = options.strict,
                                        .protocol = classifier.protocol,
                                        .with = classifier.with},
                                       pool, observer, hand_over);
  if (csv) csv->commit();
  return result;
}

}  // namespace rectifier
