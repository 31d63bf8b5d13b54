#include "rectifier/predict.h"

#include "api/guesses.h"
#include "api/inference.h"
#include "api/job.h"
#include "api/protocol.h"
#include "api/ranks.h"
#include "base/files.h"
#include "evaluate/tables.h"

namespace rectifier {
namespace {

PredictResult predict_on(const cluster::Ranks& ranks, const PredictOptions& options,
                         const std::function<void(const Prediction&)>& receive,
                         Observer& observer) {
  const api::Classifier classifier(options.model, options.protocol);
  const model::Model& model = classifier.model;
  const int top = api::guess_count(options.top, model);
  std::optional<AtomicFile> csv;
  if (options.csv && ranks.first()) {
    api::require_replaceable(*options.csv, "--csv", ".csv");
    evaluate::require_own_table(*options.csv);
    csv.emplace(*options.csv).write(evaluate::prediction_header(top));
  }
  ThreadPool pool(api::thread_count(options.compute, ranks));
  const data::Dataset images = api::list_images(options.paths, ranks, pool, observer);
  classifier.announce(observer);

  PredictResult result;
  const auto hand_over = [&](const evaluate::Results& results) {
    std::string rows;
    for (size_t row = 0; row < results.items.size(); ++row) {
      const Prediction prediction{images.items[results.items[row]].name,
                                  api::guesses(results.probabilities_of(row), model.classes, top)};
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
                                        .with = classifier.with,
                                        .ranks = ranks},
                                       pool, observer, hand_over);
  if (csv) csv->commit();
  return result;
}

}  // namespace

PredictResult predict(const PredictOptions& options,
                      const std::function<void(const Prediction&)>& receive, Observer& observer) {
  return api::as_one_job("predict", [&](const cluster::Ranks& ranks) {
    return predict_on(ranks, options, receive, observer);
  });
}

}  // namespace rectifier
