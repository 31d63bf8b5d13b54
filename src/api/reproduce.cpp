#include "rectifier/reproduce.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "api/experiment_folder.h"
#include "api/experiment_trial.h"
#include "api/job.h"
#include "api/report_pictures.h"
#include "api/session.h"
#include "api/step_timer.h"
#include "base/error.h"
#include "data/file_names.h"
#include "rectifier/ranks.h"
#include "report/html.h"
#include "reproduce/measures.h"
#include "train/clock.h"
#include "train/run_folder.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;
using reproduce::Outcome;
using reproduce::Variant;
using Kind = Variant::Kind;

constexpr double pace_seconds = 0.3;
constexpr double passes_in_a_step = 3;  // a step's work, in forward passes
// What a trial takes beside its steps and passes.
constexpr double overhead_seconds = 1;
constexpr double signal_seconds = 2;

fs::path folder_for(const reproduce::Experiment& experiment, const ReproduceOptions& options) {
  if (options.out) return *options.out;
  // Nothing is written into the data, though the working folder be there.
  std::error_code missing;
  const fs::path data = fs::canonical(options.data.value_or(""), missing);
  const bool inside = !missing && *fs::current_path().lexically_relative(data).begin() != "..";
  const fs::path runs = inside ? data.parent_path() / "runs" : "runs";
  return runs / (experiment.name + (options.full ? "-full" : ""));
}

/// The runs of an experiment, made one after another. The same walk through them first reads what
/// is done and counts what is left, and then does that.
class Study {
 public:
  Study(const reproduce::Experiment& experiment, const ReproduceOptions& options,
        Observer& observer)
      : experiment_(experiment),
        compute_(options.compute),
        observer_(observer),
        pool_(api::thread_count(compute_.threads)),
        folder_(folder_for(experiment, options), experiment.name),
        data_(options.data ? api::ExperimentData(*options.data, pool_, observer)
                           : api::ExperimentData()),
        setups_(api::set_up(experiment, data_)),
        findings_{experiment, data_.words} {
    // inspect() measures a signal on the CPU unless it is told otherwise.
    Compute used = compute_;
    if (!experiment.trains() && used.device.value_or("auto") == "auto") used.device = "cpu";
    if (!experiment.trains()) used.precision = used.precision.value_or("fp32");
    const auto backend = api::open_backend(used, pool_, observer);
    device_ = fmt::format("{} ({})", backend->device(), backend->description());
    for (const api::Setup& setup : setups_) findings_.variants.push_back({setup.words});
    findings_.timings.resize(experiment.claims.size());
  }

  double estimate() {
    walk();
    observer_.notice(fmt::format("{}: {} scale, {}; {}.", experiment_.name,
                                 experiment_.full ? "full" : "default",
                                 data::counted(experiment_.seeds, "seed"), data_.words));
    if (left_ > 0) {
      observer_.notice(fmt::format("{} left, of {}: {} {} on {}.", data::counted(left_, "trial"),
                                   total_, experiment_.stop_at_target ? "at most" : "about",
                                   report::duration(seconds_), device_));
    }
    return seconds_;
  }

  void run(Reproduction& result) {
    publish();
    working_ = true;
    finished_ = total_ - left_;
    walk();
    findings_.complete = true;
    publish();
    result.report = folder_.report();
    result.results = folder_.results();
    for (size_t i = 0; i < setups_.size(); ++i) result.variants.push_back(summarise(findings_, i));
    for (size_t i = 0; i < experiment_.claims.size(); ++i)
      result.claims.push_back(judge(findings_, i));
  }

 private:
  /// Seed by seed, so that an unfinished experiment already compares all its variants.
  void walk() {
    for (int seed = 0; seed < experiment_.seeds; ++seed) {
      for (size_t index = 0; index < setups_.size(); ++index) {
        const Kind kind = experiment_.variants[index].kind;
        if (kind == Kind::trained) train_variant(index, seed);
        if (kind == Kind::tested) test_variant(index, seed);
        if (kind == Kind::signal) measure_signal(index, seed);
      }
    }
    for (size_t index = 0; index < setups_.size(); ++index) {
      if (experiment_.variants[index].kind == Kind::ensemble) test_ensemble(index);
    }
    for (size_t index = 0; index < experiment_.claims.size(); ++index) {
      if (experiment_.claims[index].measure == "time") time_claim(index);
    }
  }

  struct Task {
    size_t variant = 0;
    int seed = 0;
    std::optional<double> lr;
    fs::path run;
    std::string name;
    std::vector<std::string> signature;
  };

  Task task_for(size_t index, int seed, std::optional<double> lr) const {
    const std::string& variant = experiment_.variants[index].name;
    return {index,
            seed,
            lr,
            folder_.run(variant, seed, lr),
            fmt::format("{}, seed {}{}", variant, seed, lr ? fmt::format(", rate {}", *lr) : ""),
            setups_[index].signature};
  }

  /// The task's outcome: one that was kept, or else one that `work` makes. Until the work begins,
  /// it gives none in that case, and counts the `cost` in seconds.
  std::optional<Outcome> obtain(const Task& task, FunctionRef<double()> cost,
                                FunctionRef<void(const api::Trial&, Outcome&)> work) {
    Outcome outcome = folder_.outcome(task.run, task.signature);
    if (!working_) ++total_;
    if (outcome.done) return outcome;
    if (!working_) {
      ++left_;
      seconds_ += cost() + overhead_seconds;
      return {};
    }
    api::stop_if_requested(observer_);
    outcome = {task.signature, false, task.seed, device_, task.lr};
    api::ExperimentFolder::save(task.run, outcome);
    const train::Stopwatch watch;
    const std::string name = fmt::format("[{}/{}] {}", ++finished_, total_, task.name);
    work({experiment_, experiment_.variants[task.variant], setups_[task.variant], data_, compute_,
          task.run, name},
         outcome);
    outcome.done = true;
    outcome.seconds = watch.seconds();
    api::ExperimentFolder::save(task.run, outcome);
    observer_.notice(
        fmt::format("{}: {}, in {}.", name, headline(outcome), report::duration(outcome.seconds)));
    fresh_ = true;
    return outcome;
  }

  std::string headline(const Outcome& outcome) const {
    if (outcome.diverged) return "diverged";
    for (const char* name : {"top1_error", "steps", "train_error", "gradient_fall"}) {
      const reproduce::Measure& measure = reproduce::measure_named(name);
      const auto reading = measure.read(outcome, experiment_.target_error);
      if (reading) return fmt::format("{} {}", name, measure.show(*reading));
    }
    return "done";
  }

  /// Adds an outcome, in place of the one that the first walk read.
  void record(size_t index, const std::optional<Outcome>& outcome) {
    if (!outcome) return;
    std::vector<Outcome>& outcomes = findings_.variants[index].by_seed;
    std::erase_if(outcomes, [&](const Outcome& kept) { return kept.seed == outcome->seed; });
    outcomes.insert(std::ranges::upper_bound(outcomes, outcome->seed, {}, &Outcome::seed),
                    *outcome);
    if (std::exchange(fresh_, false)) publish();
  }

  double step_seconds(size_t index) {
    const size_t source = experiment_.variants[index].source;
    if (!paces_.contains(source)) paces_[source] = timer(source).seconds_each(pace_seconds);
    return paces_[source];
  }

  /// Of one input, forward.
  double pass_seconds(size_t index) {
    return step_seconds(index) / setups_[index].batch / passes_in_a_step;
  }

  api::StepTimer timer(size_t index) {
    const api::Setup& setup = setups_[index];
    return {setup.recipe, setup.graph, setup.batch, compute_, pool_, observer_};
  }

  std::optional<Outcome> train_run(size_t index, int seed, std::optional<double> lr,
                                   std::optional<double> most_steps) {
    const api::Setup& setup = setups_[index];
    const double passes =
        passes_in_a_step * setup.training_images + setup.validation_passes + setup.test_passes;
    return obtain(
        task_for(index, seed, lr), [&] { return passes * pass_seconds(index); },
        [&](const api::Trial& trial, Outcome& outcome) {
          api::train_trial(trial, outcome, most_steps, observer_);
        });
  }

  void train_variant(size_t index, int seed) {
    const Variant& variant = experiment_.variants[index];
    if (!variant.rates.empty() && seed == 0) {
      search_rates(index);
    } else {
      record(index, train_run(index, seed, rate_of(index), {}));
    }
    const fs::path model = train::RunFiles{source_run(index, 0)}.last();
    if (variant.filters && seed == 0 && fs::exists(model)) {
      findings_.variants[index].filters = api::first_filters(model::load_model(model), false);
    }
  }

  void search_rates(size_t index) {
    const std::vector<double>& rates = experiment_.variants[index].rates;
    std::vector<Outcome>& tried = findings_.variants[index].by_rate;
    tried.clear();
    std::optional<double> fewest;
    for (const double lr : rates) {
      const std::optional<Outcome> outcome = train_run(index, 0, lr, fewest);
      if (!outcome) continue;
      tried.push_back(*outcome);
      const auto steps = steps_to(best_rate(experiment_, tried), experiment_.target_error);
      if (steps && !steps->at_least) fewest = steps->value;
    }
    if (tried.size() == rates.size()) record(index, best_rate(experiment_, tried));
  }

  /// Until a search has ended, its first rate stands in.
  std::optional<double> rate_of(size_t index) const {
    const std::vector<double>& rates = experiment_.variants[index].rates;
    const std::vector<Outcome>& tried = findings_.variants[index].by_rate;
    if (rates.empty()) return {};
    return tried.empty() ? rates.front() : best_rate(experiment_, tried).lr;
  }

  fs::path source_run(size_t index, int seed) const {
    const size_t source = experiment_.variants[index].source;
    return folder_.run(experiment_.variants[source].name, seed, rate_of(source));
  }

  void test(const Task& task, int first_seed, int members) {
    const size_t index = task.variant;
    const auto cost = [&] { return members * setups_[index].test_passes * pass_seconds(index); };
    record(index, obtain(task, cost, [&](const api::Trial& trial, Outcome& outcome) {
             std::vector<fs::path> runs;
             for (int seed = first_seed; seed < first_seed + members; ++seed) {
               runs.push_back(source_run(index, seed));
               outcome.diverged |= findings_.variants[trial.variant.source].by_seed[seed].diverged;
             }
             if (!outcome.diverged) api::test_trial(trial, outcome, runs, observer_);
           }));
  }

  void test_variant(size_t index, int seed) {
    test(task_for(index, seed, rate_of(experiment_.variants[index].source)), seed, 1);
  }

  void test_ensemble(size_t index) {
    const Variant& variant = experiment_.variants[index];
    Task task = task_for(index, 0, rate_of(variant.source));
    task.run = folder_.ensemble(variant.name, experiment_.seeds, task.lr);
    task.name = fmt::format("{}, of {}", variant.name, data::counted(experiment_.seeds, "model"));
    test(task, 0, experiment_.seeds);
  }

  void measure_signal(size_t index, int seed) {
    record(index, obtain(
                      task_for(index, seed, {}), [] { return signal_seconds; },
                      [&](const api::Trial& trial, Outcome& outcome) {
                        api::signal_trial(trial, outcome, observer_);
                      }));
  }

  void time_claim(size_t index) {
    const reproduce::Claim& claim = experiment_.claims[index];
    const std::string& other = experiment_.variants[claim.other].name;
    Task task = task_for(claim.of, 0, {});
    task.run = folder_.timing(experiment_.variants[claim.of].name, other);
    task.name = fmt::format("Timing {} against {}", experiment_.variants[claim.of].name, other);
    std::ranges::copy(setups_[claim.other].signature, std::back_inserter(task.signature));
    const auto work = [&](const api::Trial& /*trial*/, Outcome& outcome) {
      api::StepTimer first = timer(claim.of);
      api::StepTimer second = timer(claim.other);
      outcome.time_ratios = api::time_ratios(first, second);
    };
    const auto cost = [&] {
      return api::seconds_to_compare(step_seconds(claim.of) + step_seconds(claim.other));
    };
    findings_.timings[index] = obtain(task, cost, work).value_or(Outcome());
  }

  void publish() const { folder_.publish(findings_); }

  const reproduce::Experiment& experiment_;
  Compute compute_;
  Observer& observer_;
  ThreadPool pool_;
  api::ExperimentFolder folder_;
  api::ExperimentData data_;
  std::vector<api::Setup> setups_;
  reproduce::Findings findings_;
  std::string device_;
  std::map<size_t, double> paces_;  // the seconds of a step, by variant

  bool working_ = false;
  bool fresh_ = false;  // an outcome has been made since the report was written
  int total_ = 0;
  int left_ = 0;
  int finished_ = 0;
  double seconds_ = 0;
};

}  // namespace

std::vector<ExperimentInfo> experiments() {
  std::vector<ExperimentInfo> list;
  for (const model::EmbeddedFile& file : reproduce::experiment_files()) {
    const reproduce::Experiment experiment = reproduce::load_experiment(std::string(file.name));
    list.push_back({experiment.name, experiment.title, experiment.data});
  }
  return list;
}

std::string experiment_text(const std::string& name) {
  return std::string(reproduce::built_in_experiment(name).text);
}

Reproduction reproduce_experiment(const ReproduceOptions& options, Observer& observer) {
  if (this_rank().count > 1) refuse("An experiment runs in one process; start it without mpirun.");
  reproduce::Experiment experiment =
      reproduce::load_experiment(options.experiment, options.full, options.settings);
  experiment.seeds =
      api::count_option(options.seeds, "--seeds", reproduce::max_seeds, experiment.seeds);
  if (experiment.trains() && !options.data) {
    refuse("{} trains networks, so it needs labelled images; add --data DATA{}.", experiment.name,
           experiment.data.empty() ? "" : fmt::format(" ({})", experiment.data));
  }
  try {
    Study study(experiment, options, observer);
    Reproduction result{experiment.name, experiment.title, study.estimate()};
    if (!options.estimate_only) study.run(result);
    return result;
  } catch (const Stopped&) {
    throw Stopped("Stopped; the same command goes on from here.");
  }
}

}  // namespace rectifier
