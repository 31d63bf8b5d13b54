#include "rectifier/predict.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/inference.h"
#include "api/job.h"
#include "api/networks.h"
#include "base/files.h"
#include "data/csv.h"
#include "evaluate/scores.h"

namespace rectifier {
namespace {

constexpr int default_top = 5;

/// "path,class,probability,class_2,probability_2..."
std::string csv_header(int top) {
  std::string line = "path,class,probability";
  for (int rank = 2; rank <= top; ++rank) line += fmt::format(",class_{0},probability_{0}", rank);
  return line + '\n';
}

std::string csv_row(const Prediction& prediction) {
  std::string line = data::csv_field(prediction.path);
  for (const Guess& guess : prediction.top) {
    line += fmt::format(",{},{:.6g}", data::csv_field(guess.name), guess.probability);
  }
  return line + '\n';
}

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
  const model::Model model = model::load_model(api::model_file(options.model));
  const int classes = model.graph.classes();
  const int top = std::min(
      classes, api::count_option(options.top, "--top", model::limits::channels, default_top));
  std::optional<AtomicFile> csv;
  if (options.csv) {
    api::require_replaceable(*options.csv, "--csv", ".csv");
    csv.emplace(*options.csv).write(csv_header(top));
  }
  ThreadPool pool(api::thread_count(options.compute.threads));
  const data::Dataset images = data::list_images(options.paths, pool);
  for (const std::string& note : images.notes) observer.warning(note);

  PredictResult result;
  const auto skip = [&](const std::vector<data::Skipped>& files) {
    for (const data::Skipped& file : files) {
      api::warn_of_skipped({file}, observer);
      result.skipped.push_back({file.path, file.reason});
    }
  };
  const auto hand_over = [&](const evaluate::Outcome& outcome) {
    skip(outcome.batch.skipped);
    std::string rows;
    for (size_t i = 0; i < outcome.batch.items.size(); ++i) {
      const Prediction prediction{
          images.items[outcome.batch.items[i]].name,
          guesses(outcome.probabilities.subspan(i * classes, classes), model.classes, top)};
      if (csv) rows += csv_row(prediction);
      receive(prediction);
      ++result.images;
    }
    if (csv) csv->write(rows);
  };
  api::infer({"Predicting", model, images, options.compute, options.strict}, pool, observer,
             hand_over);
  skip(images.skipped);
  if (csv) csv->commit();
  return result;
}

}  // namespace rectifier
