#include "rectifier/train.h"

#include <fmt/ranges.h>

#include <utility>

#include "api/job.h"
#include "api/networks.h"
#include "api/ranks.h"
#include "api/run.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "data/file_names.h"
#include "exchange/import.h"
#include "rectifier/ranks.h"
#include "train/history.h"
#include "train/settle.h"
#include "train/transfer.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

train::RecipeRequest recipe_request(const TrainOptions& options) {
  std::vector<train::Setting> settings = api::network_settings(options.model, options.changes);
  api::add_setting(settings, "from", options.from);
  api::add_setting(settings, "freeze", options.freeze);
  api::add_setting(settings, "epochs", options.epochs);
  api::add_setting(settings, "time", options.time);
  api::add_setting(settings, "batch", options.batch);
  api::add_setting(settings, "lr", options.lr);
  api::add_setting(settings, "seed", options.seed);
  api::add_setting(settings, "group", options.split.group);
  if (options.rebalance) api::add_setting(settings, "rebalance", std::optional(true));
  for (const std::string& setting : options.settings) settings.push_back({setting, "--set"});
  return {options.recipe.value_or(""), settings};
}

/// Finds a wrong key or network before the data are looked at.
void check_request(const train::RecipeRequest& request) {
  const train::Recipe asked = train::asked_for(request);
  if (!asked.model) return;
  api::require_network(*asked.model);
  train::build_network(train::load_recipe(request));
}

void refuse_idle_share(const TrainOptions& options, const data::Dataset& dataset) {
  if (!options.split.file && dataset.count(data::Split::validation) == 0) return;
  for (const std::string& setting : options.settings) {
    if (!setting.starts_with("validation_share")) continue;
    refuse("validation_share would do nothing, since the split is given; leave it out.");
  }
}

/// Stores what shapes the arithmetic. A micro-batch holds only for the devices that it was made
/// for.
void record_session(train::Config& config, const api::Session& session, const Compute& asked,
                    const std::string& parallel) {
  const std::string device = session.ranks.broadcast(session.backend->device());
  const std::string precision = asked.precision.value_or("mixed");
  if (device != config.device || precision != config.precision ||
      session.ranks.count() != config.ranks || parallel != config.parallel) {
    config.micro_batch = 0;
  }
  config.device = device;
  config.precision = precision;
  config.threads = session.pool.size();
  config.ranks = session.ranks.count();
  config.parallel = parallel;
}

/// A rank may have its own threads, and its own copies of the files, whose contents are compared
/// elsewhere.
void require_same_settings(train::Config config, const cluster::Ranks& ranks) {
  config.threads = 0;
  config.data.clear();
  config.recipe_name.clear();
  for (auto* file : {&config.recipe.model, &config.recipe.from}) {
    if (*file) *file = "given";
  }
  config.split_file = config.split_file.filename();
  ranks.require_same("settings", to_toml(config));
}

data::Dataset find_on_ranks(const fs::path& path, api::Session& session, Observer& observer) {
  data::Dataset dataset = data::find_dataset(path, session.pool, [&] {
    session.ranks.check();
    api::stop_if_requested(observer);
  });
  data::require_same_images(dataset, session.ranks, session.pool);
  return dataset;
}

/// Without the folder, but with what a resume on the same ranks needs.
train::RunFiles files_on_ranks(const Compute& compute, const cluster::Ranks& ranks) {
  train::RunFiles files;
  if (ranks.count() == 1) return files;
  const std::vector<std::string> devices = listed_devices(compute.device.value_or("auto"));
  if (devices.size() > 1)
    files.resume_options = fmt::format(" --device {}", fmt::join(devices, ","));
  if (std::ssize(devices) == ranks.count()) return files;
  files.launcher = environment("OMPI_COMM_WORLD_SIZE").empty()
                       ? "srun "
                       : fmt::format("mpirun -n {} ", ranks.count());
  return files;
}

/// The trained model that the run starts from, if there is one.
std::optional<model::Model> load_source(const train::RecipeRequest& request,
                                        const train::DataFacts& facts, Observer& observer) {
  const train::Recipe recipe = train::load_recipe(train::with_recipe(request, facts.typical_size));
  if (!recipe.from) return {};
  try {
    return api::trained_model(*recipe.from, recipe.model, observer);
  } catch (const exchange::HubUnreachable& error) {
    if (train::asked_for(request).from) throw;
    const std::string_view cause = error.what();
    refuse("{}; to train from scratch, with no download, add --model resnet18.",
           cause.substr(0, std::min(cause.rfind(';'), cause.rfind('.'))));
  }
}

train::Config new_config(const TrainOptions& options, const train::RecipeRequest& request,
                         const train::DataFacts& facts, const std::optional<model::Model>& trained,
                         const std::vector<std::string>& classes) {
  std::optional<train::Source> source;
  if (trained) source.emplace(train::Source{*trained, train::has_classes(*trained, classes)});
  return {.recipe = train::settle(request, facts, source ? &*source : nullptr),
          .recipe_name = train::with_recipe(request, facts.typical_size).source,
          .data = fs::absolute(options.data),
          .split_file = options.split.file ? fs::absolute(*options.split.file) : "",
          .strict = options.strict};
}

void announce_choice(const train::Recipe& recipe, const train::DataFacts& facts,
                     Observer& observer) {
  observer.notice(fmt::format("Chose {} for images of about {}x{}; {}.",
                              recipe.from ? "to fine-tune " + *recipe.from : recipe.model.value(),
                              facts.typical_size.height, facts.typical_size.width,
                              recipe.from ? "--from takes another, and --model trains from scratch"
                                          : "--model takes another"));
}

std::optional<api::Checkpoint> load_checkpoint(const train::RunFiles& files) {
  if (!fs::exists(files.last())) {
    if (!fs::exists(files.best())) return {};
    refuse("{} is missing, so the run cannot go on; put it back, or start a new run.",
           files.last().string());
  }
  model::Model model = model::load_model(files.last());
  train::State state = train::state_from(model.extra, files.last().string());
  return api::Checkpoint{std::move(model), std::move(state)};
}

TrainResult result_of(const train::RunFiles& files, const train::Recipe& recipe,
                      const std::vector<Epoch>& history) {
  return {files.folder, files.best(), files.report(), history,
          train::best_epoch(history, recipe.rebalance)};
}

TrainResult start_run(const TrainOptions& options, const cluster::Ranks& ranks,
                      Observer& observer) {
  const train::Stopwatch clock;
  const train::RecipeRequest request = recipe_request(options);
  check_request(request);
  api::check_scheme(options.parallel, ranks);
  api::Session session(options.compute, observer, ranks);
  api::try_link(session);
  data::Dataset dataset = find_on_ranks(options.data, session, observer);
  refuse_idle_share(options, dataset);
  const train::DataFacts facts = train::facts_of(dataset, session.pool);
  std::optional<model::Model> source;
  ranks.in_turn([&] { source = load_source(request, facts, observer); });
  train::Config config = new_config(options, request, facts, source, dataset.classes);
  record_session(config, session, options.compute, options.parallel.value_or(""));
  require_same_settings(config, ranks);
  if (source) api::require_same_model(*source, ranks);
  if (const train::Recipe asked = train::asked_for(request); !asked.model && !asked.from) {
    announce_choice(config.recipe, facts, observer);
  }

  std::optional<train::RunFolder> folder;
  if (ranks.first()) {
    folder = options.out ? train::RunFolder::create(*options.out)
                         : train::RunFolder::create_for(options.data);
  }
  train::RunFiles files = files_on_ranks(options.compute, ranks);
  std::optional<api::Run> run;
  try {
    files.folder = ranks.broadcast(folder ? folder->folder.string() : "");
    if (folder && source) model::save_model(files.source(), *std::exchange(source, {}));
    // From here on the run can be resumed, however it ends.
    if (folder) write_file(files.config(), to_toml(config));
    run.emplace(files, config, std::move(dataset), api::Start{.source = std::exchange(source, {})},
                session, observer, clock);
  } catch (const Stopped&) {
    throw;
  } catch (...) {
    if (folder) folder->discard();
    throw;
  }
  return result_of(files, config.recipe, run->train());
}

/// What is not asked for is as it was, as far as that suits the ranks that there are now.
Compute resumed_compute(const Compute& asked, const train::Config& config, int ranks) {
  Compute compute = asked;
  if (!asked.device)
    compute.device = ranks > 1 ? api::kind_of_device(config.device) : config.device;
  if (!asked.precision) compute.precision = config.precision;
  if (!asked.threads && ranks == config.ranks) compute.threads = config.threads;
  return compute;
}

TrainResult resume_run(const ResumeOptions& options, const cluster::Ranks& ranks,
                       Observer& observer) {
  const train::Stopwatch clock;
  api::check_scheme(options.parallel, ranks);
  std::optional<train::RunFolder> folder;
  if (ranks.first()) folder = train::RunFolder::open(options.run);
  train::RunFiles files = files_on_ranks(options.compute, ranks);
  files.folder = ranks.broadcast(folder ? folder->folder.string() : "");
  train::Config config = train::load_config(files.config());
  std::optional<api::Checkpoint> checkpoint = load_checkpoint(files);
  const train::State state = checkpoint ? checkpoint->state : train::State{};
  ranks.require_same("checkpoints",
                     fmt::format("step {} of epoch {}, with a loss of {}", state.batches,
                                 state.history.size() + 1, state.totals.loss));
  if (folder) folder->recover(train::best_epoch(state.history, config.recipe.rebalance));
  if (state.finished) {
    observer.notice("This run has already finished.");
    return result_of(files, config.recipe, state.history);
  }

  const bool as_many = ranks.count() == config.ranks;
  const std::string had = as_many ? ""
                                  : fmt::format(", on {} in place of {}",
                                                data::counted(ranks.count(), "rank"), config.ranks);
  const Compute compute = resumed_compute(options.compute, config, ranks.count());
  api::Session session(compute, observer, ranks);
  api::try_link(session);
  record_session(config, session, compute,
                 options.parallel.value_or(as_many ? config.parallel : ""));
  require_same_settings(config, ranks);
  if (options.data) config.data = fs::absolute(*options.data);
  if (!fs::exists(config.data)) {
    refuse("The run's data are not at {}; say where they are now: {} DATA", config.data.string(),
           files.resume_command());
  }
  observer.notice(fmt::format("Resuming in epoch {}, after {} of its steps{}.",
                              state.history.size() + 1, state.batches, had));
  data::Dataset dataset = find_on_ranks(config.data, session, observer);
  api::Run run(files, config, std::move(dataset), {std::exchange(checkpoint, {})}, session,
               observer, clock);
  return result_of(files, config.recipe, run.train());
}

}  // namespace

TrainResult train_model(const TrainOptions& options, Observer& observer) {
  return api::as_one_job(
      "train", [&](const cluster::Ranks& ranks) { return start_run(options, ranks, observer); });
}

TrainResult resume_training(const ResumeOptions& options, Observer& observer) {
  return api::as_one_job("train --resume", [&](const cluster::Ranks& ranks) {
    return resume_run(options, ranks, observer);
  });
}

}  // namespace rectifier
