#include "api/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>

#include "api/job.h"
#include "api/layer_info.h"
#include "api/networks.h"
#include "api/probe.h"
#include "api/protocol.h"
#include "api/report_pictures.h"
#include "base/files.h"
#include "report/search_page.h"
#include "train/run_folder.h"
#include "train/state.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;
using evaluate::ImageOutcome;

constexpr const char* task = "Making the report";
// So that a short run stays short, its report may make one forward pass for so many images that it
// trained on. An image of the signal, whose plan is not fused, costs several.
constexpr size_t trained_for_each_pass = 40;
constexpr size_t passes_for_a_signal = 6;
constexpr int match_side = 160;
constexpr size_t most_matches = 200;

/// Cuts each string that is an absolute path down to its last part.
std::string without_folders(std::string toml) {
  const std::string_view opening = "= \"/";
  for (size_t at = toml.find(opening); at != std::string::npos; at = toml.find(opening, at + 1)) {
    const size_t start = at + opening.size() - 1;
    const size_t closing = toml.rfind('"', toml.find('\n', start));
    const size_t last_slash = toml.rfind('/', closing - 2);  // past a folder's own
    if (last_slash != std::string::npos && last_slash > start) {
      toml.replace(start, last_slash - start, "…");
    }
  }
  return toml;
}

/// A page is for passing on, so an absolute path keeps only its end: a run's model file with its
/// folder, and anything else alone.
std::string shown(const fs::path& path) {
  if (path.is_relative()) return path.string();
  const fs::path whole = path.has_filename() ? path : path.parent_path();
  const train::RunFiles run{whole.parent_path()};
  const bool of_run = whole == run.best() || whole == run.last();
  return (of_run ? run.folder.filename() / whole.filename() : whole.filename()).string();
}

/// A warning about another model starts with its path.
std::vector<std::string> shown_warnings(const EvaluationReport& report) {
  std::vector<fs::path> others = report.with;
  if (report.against != nullptr) others.push_back(report.against->model);
  std::vector<std::string> warnings = report.warnings;
  for (std::string& warning : warnings) {
    for (const fs::path& other : others) {
      const std::string typed = other.string();
      if (warning.starts_with(typed + ' ')) warning.replace(0, typed.size(), shown(other));
    }
  }
  return warnings;
}

report::Report run_page(const RunReport& run) {
  return {.title = run.title,
          .summary = {run.summary},
          .warnings = run.warnings,
          .training = {run.history, run.epochs, run.best_epoch},
          .settings = without_folders(run.settings)};
}

void add_metrics(report::Report& page, const Metrics& metrics) {
  page.metrics = metrics;
  for (const ClassScore& score : metrics.per_class) {
    page.class_intervals.push_back(
        score.images > 0 ? evaluate::wilson_interval(score.images - score.correct, score.images)
                         : Interval{});
  }
}

/// The signal is measured on the CPU, which is done before a GPU would have tuned its kernels.
void add_layers(report::Report& page, const Inference& inference, size_t passes, ThreadPool& pool,
                Observer& observer) {
  const model::Model& model = inference.model;
  page.layers = layer_infos(model);
  stop_if_requested(observer);
  const int count = Probe::usual_size(model.graph, passes / passes_for_a_signal);
  const Probe probe(inference.dataset, view_of(model), count, 0, pool);
  page.filters = first_filters(model, probe.is_grey());
  const Compute cpu{.device = "cpu", .precision = inference.compute.precision};
  probe.measure(model, *open_backend(cpu, pool, observer), page.layers);
  page.signal_source = fmt::format("{} of the images", probe.size());
}

/// A part that cannot be made, for want of memory perhaps, does not cost the others.
void attempt(const char* part, report::Report& page, Observer& observer, FunctionRef<void()> make) {
  try {
    make();
  } catch (const Stopped&) {
    throw;
  } catch (const std::exception& error) {
    observer.warning(fmt::format("The report lacks {}: {}", part, error.what()));
    page.warnings.push_back(fmt::format("This report lacks {}, which could not be made.", part));
  }
}

/// All that takes the model or the images.
void add_evidence(report::Report& page, const Inference& inference,
                  std::span<const ImageOutcome> outcomes, size_t passes, ThreadPool& pool,
                  Observer& observer) {
  attempt("the examples", page, observer,
          [&] { add_examples(page, inference.dataset, outcomes, pool); });
  attempt("the neighbours", page, observer,
          [&] { add_neighbours(page, inference, outcomes, passes, pool, observer); });
  attempt("the variances", page, observer,
          [&] { add_layers(page, inference, passes, pool, observer); });
}

/// The items of one split, and outcomes that are renumbered to match.
struct Part {
  data::Dataset dataset;
  std::vector<ImageOutcome> outcomes;

  Part(const data::Dataset& all, data::Split split, std::span<const ImageOutcome> known)
      : dataset{.path = all.path, .classes = all.classes, .storage = all.storage},
        outcomes(known.begin(), known.end()) {
    std::vector<uint32_t> places(all.items.size());
    for (size_t item = 0; item < all.items.size(); ++item) {
      places[item] = dataset.items.size();
      if (all.items[item].split == split) dataset.items.push_back(all.items[item]);
    }
    for (ImageOutcome& outcome : outcomes) outcome.item = places[outcome.item];
  }
};

void write_whole(const RunReport& run, const TrainedModel& trained, ThreadPool& pool,
                 Observer& observer) {
  const model::Model model = model::load_model(trained.file);
  const std::optional<Scores>& scores = run.history[run.best_epoch - 1].validation;
  Part part(trained.dataset, scores ? data::Split::validation : data::Split::train,
            trained.outcomes);
  const Inference inference{
      .task = task, .model = model, .dataset = part.dataset, .compute = trained.compute};
  report::Report page = run_page(run);
  if (scores) {
    if (part.outcomes.empty()) {
      part.outcomes = score(inference, pool, observer, [](const evaluate::Results&) {}).outcomes;
    }
    add_metrics(page, evaluate::measure(part.outcomes, model.classes));
    page.metrics->scores.loss = scores->loss;  // which came from the logits
  }
  const size_t trained_on = run.history.size() * trained.dataset.count(data::Split::train);
  add_evidence(page, inference, part.outcomes, trained_on / trained_for_each_pass, pool, observer);
  write_file(run.file, report::render(page));
}

/// Empty for a model file, or for a run whose checkpoint is gone.
std::vector<Epoch> history_of(const fs::path& run) {
  try {
    const fs::path last = train::RunFiles{run}.last();
    return train::state_from(model::load_model(last).extra, last.string()).history;
  } catch (const InputError&) {
    return {};
  }
}

std::string scoring_in_words(const EvaluationReport& report) {
  const std::string text =
      fmt::format("{} Each image is judged by {}", fmt::join(report.dataset.notes, " "),
                  protocol_in_words(report.model, report.protocol));
  if (report.with.empty()) return text + '.';
  std::vector<std::string> members{shown(report.subject.path)};
  for (const fs::path& member : report.with) members.push_back(shown(member));
  return fmt::format(
      "{}, and by the mean of an ensemble of {} models: {}. Curves, neighbours and layers are the "
      "first one's.",
      text, members.size(), fmt::join(members, ", "));
}

std::string evaluation_in_words(const EvaluationReport& report) {
  const model::Graph& graph = report.model.graph;
  return fmt::format("{} at {}x{} with {} parameters; {} classes, {} images of {}.", graph.name,
                     graph.input_shape().height, graph.input_shape().width,
                     fmt::group_digits(graph.parameter_count()), fmt::group_digits(graph.classes()),
                     fmt::group_digits(report.subject.scored.outcomes.size()),
                     shown(report.dataset.path));
}

}  // namespace

void write_run_report(const RunReport& report) {
  write_file(report.file, report::render(run_page(report)));
}

void finish_run_report(const RunReport& report, const TrainedModel& model, ThreadPool& pool,
                       Observer& observer) {
  try {
    write_whole(report, model, pool, observer);
  } catch (const std::exception& error) {
    observer.warning(fmt::format(
        "The model is saved, but its report has only the curves ({}); 'rectifier eval' with "
        "--report makes the rest.",
        error.what()));
  }
}

void write_evaluation_report(const EvaluationReport& report, ThreadPool& pool, Observer& observer) {
  const Scored& scored = report.subject.scored;
  const std::string name = report.with.empty()
                               ? shown(report.subject.path)
                               : fmt::format("Ensemble of {}", report.with.size() + 1);
  const std::vector<Epoch> history = history_of(report.subject.path);
  report::Report page{.title = name,
                      .summary = {evaluation_in_words(report), scoring_in_words(report)},
                      .warnings = shown_warnings(report),
                      .model = name,
                      .training = {history}};
  if (const size_t skipped = scored.skipped.size() + report.dataset.skipped.size(); skipped > 0) {
    page.warnings.push_back(fmt::format(
        "Files that were skipped, and count in no figure: {}. 'rectifier eval --json' lists them.",
        fmt::group_digits(skipped)));
  }
  add_metrics(page, scored.metrics);
  std::vector<Epoch> rival_history;
  if (const Comparison* rival = report.against) {
    rival_history = history_of(rival->model);
    page.rival = {shown(rival->model), *rival, rival->broken, rival->fixed, rival_history};
  }
  add_evidence(
      page,
      {.task = task, .model = report.model, .dataset = report.dataset, .compute = report.compute},
      scored.outcomes, SIZE_MAX, pool, observer);
  write_file(report.file, report::render(page));
}

void write_search_report(const SearchReport& report, ThreadPool& pool, Observer& observer) {
  report::SearchPage page;
  std::string summary = report.summary;
  const auto is_cut = [](const SearchResult& result) {
    return result.matches.size() > most_matches;
  };
  if (std::ranges::any_of(report.results, is_cut)) {
    summary += fmt::format(" Only the nearest {} matches are shown.", most_matches);
  }
  for (const SearchResult& result : report.results) {
    stop_if_requested(observer);
    const auto matches =
        std::span(result.matches).first(std::min(result.matches.size(), most_matches));
    std::vector images(matches.begin(), matches.end());
    images.push_back(result.query);
    const std::vector<report::Picture> pictures = thumbnails(images, match_side, pool);
    report::Query query{pictures.back()};
    for (size_t i = 0; i < matches.size(); ++i) {
      query.matches.push_back({.picture = pictures[i], .distance = matches[i].distance});
    }
    if (!page.add(query)) break;
  }
  const auto queries = static_cast<int64_t>(std::max(report.queries, report.results.size()));
  write_file(report.file, page.render(report.title, summary, queries));
}

}  // namespace rectifier::api
