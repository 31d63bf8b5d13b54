#include "api/audit.h"
#include "api/job.h"
#include "api/networks.h"
#include "api/session.h"
#include "data/training_data.h"
#include "rectifier/data.h"
#include "train/settle.h"

namespace rectifier {

DataCheck check_data(const CheckOptions& options, Observer& observer) {
  std::optional<model::Model> model;
  if (options.model) model = model::load_model(api::model_file(*options.model));
  ThreadPool pool(api::thread_count(options.threads));
  data::Dataset dataset =
      data::find_dataset(options.data, pool, [&] { api::stop_if_requested(observer); });
  train::RecipeRequest request;
  api::add_setting(request.settings, "group", options.split.group);
  const train::Recipe recipe = train::settle(request, train::facts_of(dataset, pool));

  data::TrainingOptions reading =
      train::data_options(recipe, train::view_for(recipe, train::build_network(recipe)));
  reading.split.file = options.split.file.value_or("");
  reading.strict = options.strict;
  reading.check_only = true;
  const data::TrainingData data(std::move(dataset), reading, pool, api::reading_progress(observer));

  const data::Findings& findings = data.findings();
  for (const std::string& note : findings.notes) observer.notice(note);
  if (const std::string warning = api::imbalance_warning(data); !warning.empty()) {
    observer.warning(warning);
  }
  DataCheck check{.layout = data.dataset().layout,
                  .skipped = api::skipped_files(findings.skipped),
                  .imbalance = findings.imbalance,
                  .network = recipe.model.value(),
                  .obstacle = findings.obstacle};
  for (size_t label = 0; label < findings.counts.size(); ++label) {
    const data::ClassCount& count = findings.counts[label];
    check.classes.push_back(
        {data.dataset().classes[label], count.train, count.validation, count.test});
  }
  for (const data::Duplicate& duplicate : findings.duplicates) {
    check.duplicates.push_back({duplicate.paths, duplicate.across_splits, duplicate.across_labels});
  }
  if (model) {
    const Compute compute{options.device, options.precision, options.threads};
    check.by_features = api::audit(*model, data.dataset(), compute, pool, observer);
  }
  return check;
}

}  // namespace rectifier
