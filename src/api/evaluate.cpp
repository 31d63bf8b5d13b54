#include "rectifier/evaluate.h"

#include <algorithm>
#include <iterator>

#include "api/inference.h"
#include "api/job.h"
#include "api/networks.h"
#include "api/splits.h"
#include "base/error.h"
#include "evaluate/scores.h"

namespace rectifier {
namespace {

/// A score that leaves out much of the data would mislead.
void require_most_read(const data::Dataset& dataset, const std::vector<data::Skipped>& unreadable,
                       const std::vector<evaluate::ClassTally>& tallies) {
  if (unreadable.size() * 10 > dataset.items.size()) {
    refuse(
        "{} of {} images cannot be read, which is over a tenth (the first, {}, {}); repair or "
        "remove them.",
        unreadable.size(), dataset.items.size(), unreadable.front().path,
        unreadable.front().reason);
  }
  for (const data::Item& item : dataset.items) {
    if (tallies[item.label].images > 0) continue;
    refuse("No image of class '{}' can be read, such as {}; repair or remove them.",
           dataset.classes[item.label], item.name);
  }
}

}  // namespace

Evaluation evaluate_model(const EvaluateOptions& options, Observer& observer) {
  const std::filesystem::path file = api::model_file(options.model);
  const model::Model model = model::load_model(file);
  ThreadPool pool(api::thread_count(options.compute.threads));
  const data::Dataset dataset =
      data::find_evaluation_set(options.data, model.classes, api::split_of(model, file), pool);
  for (const std::string& note : dataset.notes) observer.notice(note);

  evaluate::Scorer scorer(model.graph.classes());
  std::vector<data::Skipped> skipped;
  const auto add = [&](const evaluate::Outcome& outcome) {
    scorer.add(outcome.batch.samples, outcome.probabilities, outcome.totals);
    std::ranges::copy(outcome.batch.skipped, std::back_inserter(skipped));
  };
  api::infer({"Scoring", model, dataset, options.compute, options.strict}, pool, observer, add);
  require_most_read(dataset, skipped, scorer.tallies());
  std::ranges::copy(dataset.skipped, std::back_inserter(skipped));
  api::warn_of_skipped(skipped, observer);

  Evaluation evaluation{.scores = scorer.scores(), .skipped = api::skipped_files(skipped)};
  for (size_t label = 0; label < model.classes.size(); ++label) {
    const evaluate::ClassTally& tally = scorer.tallies()[label];
    evaluation.per_class.push_back(
        {model.classes[label], tally.images, tally.correct, tally.predicted});
  }
  return evaluation;
}

}  // namespace rectifier
