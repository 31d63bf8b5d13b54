#include "rectifier/train.h"

#include <utility>

#include "api/networks.h"
#include "api/run.h"
#include "base/error.h"
#include "base/files.h"
#include "train/history.h"
#include "train/settle.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

train::RecipeRequest recipe_request(const TrainOptions& options) {
  std::vector<train::Setting> settings = api::network_settings(options.model, options.changes);
  api::add_setting(settings, "epochs", options.epochs);
  api::add_setting(settings, "batch", options.batch);
  api::add_setting(settings, "lr", options.lr);
  api::add_setting(settings, "seed", options.seed);
  api::add_setting(settings, "group", options.split.group);
  if (options.rebalance) api::add_setting(settings, "rebalance", std::optional(true));
  for (const std::string& setting : options.settings) settings.push_back({setting, "--set"});
  return {options.recipe.value_or("default"), settings};
}

/// Finds a wrong key or network before the data are looked at.
void check_request(const train::RecipeRequest& request) {
  const train::Recipe recipe = train::load_recipe(request);
  if (!recipe.model) return;
  api::require_network(*recipe.model);
  train::build_network(recipe);
}

void refuse_idle_share(const TrainOptions& options, const data::Dataset& dataset) {
  if (!options.split.file && dataset.count(data::Split::validation) == 0) return;
  for (const std::string& setting : options.settings) {
    if (!setting.starts_with("validation_share")) continue;
    refuse("validation_share would do nothing, since the split is given; leave it out.");
  }
}

/// Stores what shapes the arithmetic. A micro-batch holds only for the device that it was made for.
void record_session(train::Config& config, const api::Session& session, const Compute& asked) {
  const std::string device = session.backend->device();
  const std::string precision = asked.precision.value_or("mixed");
  if (device != config.device || precision != config.precision) config.micro_batch = 0;
  config.device = device;
  config.precision = precision;
  config.threads = session.pool.size();
}

train::Config new_config(const TrainOptions& options, const train::RecipeRequest& request,
                         const data::Dataset& dataset, api::Session& session, Observer& observer) {
  const train::DataFacts facts = train::facts_of(dataset, session.pool);
  train::Config config{.recipe = train::settle(request, facts),
                       .recipe_name = request.source,
                       .data = fs::absolute(options.data),
                       .split_file = options.split.file ? fs::absolute(*options.split.file) : "",
                       .strict = options.strict};
  record_session(config, session, options.compute);
  if (!train::load_recipe(request).model) {
    observer.notice(fmt::format("Chose {} for images of about {}x{}; --model takes another.",
                                config.recipe.model.value(), facts.typical_size.height,
                                facts.typical_size.width));
  }
  return config;
}

std::optional<api::Checkpoint> load_checkpoint(const train::RunFiles& files) {
  if (!fs::exists(files.last())) {
    if (!fs::exists(files.best())) return {};
    refuse("{} is missing, so the run cannot go on; put it back, or start a new run.",
           files.last().string());
  }
  model::Model model = model::load_model(files.last());
  train::State state = train::state_from(model.extra, files.last().string());
  if (!state.finished && !model.velocities) {
    refuse("{} lacks its velocities; put the run's own file back.", files.last().string());
  }
  return api::Checkpoint{std::move(model), std::move(state)};
}

TrainResult result_of(const train::RunFiles& files, const train::Recipe& recipe,
                      const std::vector<Epoch>& history) {
  return {files.folder, files.best(), files.report(), history,
          train::best_epoch(history, recipe.rebalance)};
}

}  // namespace

TrainResult train_model(const TrainOptions& options, Observer& observer) {
  const train::RecipeRequest request = recipe_request(options);
  check_request(request);
  api::Session session(options.compute, observer);
  data::Dataset dataset = data::find_dataset(options.data, session.pool);
  refuse_idle_share(options, dataset);
  const train::Config config = new_config(options, request, dataset, session, observer);

  const train::RunFolder folder = options.out ? train::RunFolder::create(*options.out)
                                              : train::RunFolder::create_for(options.data);
  std::optional<api::Run> run;
  try {
    // From here on the run can be resumed, however it ends.
    write_file(folder.config(), to_toml(config));
    run.emplace(folder, config, std::move(dataset), std::nullopt, session, observer);
  } catch (const Stopped&) {
    throw;
  } catch (...) {
    folder.discard();
    throw;
  }
  return result_of(folder, config.recipe, run->train());
}

TrainResult resume_training(const ResumeOptions& options, Observer& observer) {
  const train::RunFolder folder = train::RunFolder::open(options.run);
  train::Config config = train::load_config(folder.config());
  std::optional<api::Checkpoint> checkpoint = load_checkpoint(folder);
  const train::State state = checkpoint ? checkpoint->state : train::State{};
  folder.recover(train::best_epoch(state.history, config.recipe.rebalance));
  if (state.finished) {
    observer.notice("This run has already finished.");
    return result_of(folder, config.recipe, state.history);
  }

  const Compute compute{options.compute.device.value_or(config.device),
                        options.compute.precision.value_or(config.precision),
                        options.compute.threads.value_or(config.threads)};
  api::Session session(compute, observer);
  record_session(config, session, compute);
  if (options.data) config.data = fs::absolute(*options.data);
  if (!fs::exists(config.data)) {
    refuse("The run's data are not at {}; say where they are now: {} DATA", config.data.string(),
           folder.resume_command());
  }
  observer.notice(fmt::format("Resuming in epoch {}, after {} of its steps.",
                              state.history.size() + 1, state.batches));
  api::Run run(folder, config, data::find_dataset(config.data, session.pool),
               std::exchange(checkpoint, {}), session, observer);
  return result_of(folder, config.recipe, run.train());
}

}  // namespace rectifier
