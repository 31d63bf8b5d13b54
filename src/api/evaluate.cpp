#include "rectifier/evaluate.h"

#include <algorithm>
#include <iterator>

#include "api/inference.h"
#include "api/job.h"
#include "api/networks.h"
#include "api/protocol.h"
#include "api/ranks.h"
#include "api/report.h"
#include "api/splits.h"
#include "base/error.h"
#include "base/files.h"
#include "data/split_file.h"
#include "evaluate/tables.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

/// The first model's run chooses the images, and another's run may have split the data otherwise.
std::vector<std::string> flattery_warnings(const EvaluateOptions& options,
                                           const data::Dataset& dataset) {
  std::vector<fs::path> others = options.protocol.with;
  if (options.against) others.push_back(*options.against);
  std::vector<std::string> warnings;
  for (const fs::path& other : others) {
    const fs::path file = api::model_file(other);
    if (!data::run_trained_on(dataset, api::split_of(model::load_model(file), file))) continue;
    warnings.push_back(
        fmt::format("{} was trained on these images, so the score flatters it.", other.string()));
  }
  return warnings;
}

/// Refuses if a file changed between the two passes.
Comparison compare(const api::Scored& own, const api::Scored& other, const fs::path& other_path) {
  using evaluate::ImageOutcome;
  if (!std::ranges::equal(own.outcomes, other.outcomes, {}, &ImageOutcome::item,
                          &ImageOutcome::item)) {
    refuse("The images changed while they were scored; run the command again.");
  }
  Comparison comparison{other.metrics, other_path};
  for (size_t i = 0; i < own.outcomes.size(); ++i) {
    const bool correct = own.outcomes[i].correct();
    if (correct != other.outcomes[i].correct()) ++(correct ? comparison.fixed : comparison.broken);
  }
  return comparison;
}

api::Scored score(const api::Inference& inference, ThreadPool& pool, Observer& observer) {
  return api::score(inference, pool, observer, [](const evaluate::Results&) {});
}

/// Fails before the work, not after it, if a file cannot be written.
void open_outputs(const EvaluateOptions& options, std::optional<AtomicFile>& csv) {
  if (options.csv) {
    api::require_replaceable(*options.csv, "--csv", ".csv");
    evaluate::require_own_table(*options.csv);
    csv.emplace(*options.csv);
  }
  if (options.report) {
    api::require_replaceable(*options.report, "--report", ".html");
    const AtomicFile can_be_written(*options.report);
  }
}

Evaluation evaluate_on(const cluster::Ranks& ranks, const EvaluateOptions& options,
                       Observer& observer) {
  const api::Classifier classifier(options.model, options.protocol);
  const model::Model& model = classifier.model;
  std::optional<model::Model> rival;
  if (options.against) rival = classifier.load_partner(*options.against);
  ranks.require_same("settings", rival ? "--against" : "no --against");
  if (rival) api::require_same_model(*rival, ranks);
  const fs::path split = api::split_of(model, api::model_file(options.model));
  std::optional<AtomicFile> csv;
  if (ranks.first()) open_outputs(options, csv);

  ThreadPool pool(api::thread_count(options.compute, ranks));
  data::Dataset dataset;
  ranks.in_turn([&] {
    dataset = data::find_evaluation_set(options.data, model.classes, split, pool,
                                        [&] { api::stop_if_requested(observer); });
  });
  for (const std::string& note : dataset.notes) observer.notice(note);
  classifier.announce(observer);
  const std::vector<std::string> warnings = flattery_warnings(options, dataset);
  for (const std::string& warning : warnings) observer.warning(warning);

  const api::Inference inference{.task = "Scoring",
                                 .model = model,
                                 .dataset = dataset,
                                 .compute = options.compute,
                                 .strict = options.strict,
                                 .protocol = classifier.protocol,
                                 .with = classifier.with,
                                 .ranks = ranks};
  api::require_same_job(inference, pool);
  const api::Scored scored = score(inference, pool, observer);
  std::vector<data::Skipped> skipped = scored.skipped;
  std::ranges::copy(dataset.skipped, std::back_inserter(skipped));
  api::warn_of_skipped(skipped, observer);
  Evaluation evaluation{scored.metrics, api::skipped_files(skipped)};

  if (rival) {
    const api::Scored rival_scored = score({.task = "Scoring the other model",
                                            .model = *rival,
                                            .dataset = dataset,
                                            .compute = options.compute,
                                            .strict = options.strict,
                                            .protocol = classifier.protocol,
                                            .classes = model.classes,
                                            .ranks = ranks},
                                           pool, observer);
    evaluation.against = compare(scored, rival_scored, *options.against);
  }
  if (!ranks.first()) return {};
  if (csv) {
    evaluate::write_outcomes(*csv, dataset, scored.outcomes);
    csv->commit();
  }
  if (options.report) {
    Compute own = options.compute;
    own.device = api::own_device(own.device.value_or("auto"), ranks);
    api::write_evaluation_report({.file = *options.report,
                                  .model = model,
                                  .dataset = dataset,
                                  .subject = {options.model, scored},
                                  .protocol = classifier.protocol,
                                  .with = options.protocol.with,
                                  .against = rival ? &*evaluation.against : nullptr,
                                  .compute = own,
                                  .warnings = warnings},
                                 pool, observer);
  }
  return evaluation;
}

}  // namespace

Evaluation evaluate_model(const EvaluateOptions& options, Observer& observer) {
  return api::as_one_job(
      "eval", [&](const cluster::Ranks& ranks) { return evaluate_on(ranks, options, observer); });
}

}  // namespace rectifier
