#include "report/report.h"

#include <fmt/format.h>

#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

std::string accuracy_tile(std::string_view label, double error, std::optional<Interval> interval) {
  return tile(label, percent(1 - error, 2),
              interval ? fmt::format(R"(95% interval <span class="whole">{:.1f}–{}</span>)",
                                     100 * (1 - interval->high), percent(1 - interval->low))
                       : "");
}

/// While a run goes on there are scores but no metrics.
std::string score_tiles(const Report& report) {
  const auto& [history, epochs, best_epoch] = report.training;
  const std::optional<Metrics>& metrics = report.metrics;
  std::optional<Scores> scores;
  if (best_epoch > 0) scores = history[best_epoch - 1].validation;
  if (metrics) scores = metrics->scores;
  if (!scores) return {};
  std::string html =
      accuracy_tile(epochs > 0 ? "Validation accuracy" : "Accuracy", scores->top1_error,
                    metrics ? std::optional(metrics->top1_interval) : std::nullopt);
  if (scores->top5_error) {
    html += accuracy_tile("Top-5 accuracy", *scores->top5_error,
                          metrics ? metrics->top5_interval : std::nullopt);
  }
  html += tile("Balanced accuracy", percent(scores->balanced_accuracy, 2), "mean of the classes");
  if (metrics && metrics->roc_auc) {
    html += tile("ROC AUC", fmt::format("{:.4f}", *metrics->roc_auc), "0.5 is guessing");
  }
  return html + tile("Loss", fmt::format("{:.3f}", scores->loss), "on " + images(scores->images));
}

std::string run_tiles(const Training& training) {
  if (training.epochs == 0 || training.history.empty()) return {};
  double seconds = 0;
  for (const Epoch& epoch : training.history) seconds += epoch.seconds;
  return tile("Epochs", fmt::format("{} of {}", training.history.size(), training.epochs),
              fmt::format("epoch {} is kept", training.best_epoch)) +
         tile("Time", duration(seconds), "with validation");
}

std::vector<Section> sections_of(const Report& report) {
  std::vector<Section> sections;
  if (report.metrics) sections.push_back(comparison_section(report));
  sections.push_back(curves_section(report));
  if (report.metrics) {
    for (const auto make :
         {classes_section, confusion_section, mistakes_section, examples_section}) {
      sections.push_back(make(report));
    }
  }
  for (const auto make : {neighbours_section, filters_section, slopes_section, signal_section}) {
    sections.push_back(make(report));
  }
  return sections;
}

}  // namespace

std::string with_contents(std::vector<Section> sections) {
  std::erase_if(sections, [](const Section& section) { return section.body.empty(); });
  std::string links;
  std::string html;
  for (const Section& section : sections) {
    links += fmt::format(R"(<a href="#{0}">{0}</a>)", section.link);
    html += fmt::format("<section id=\"{}\">\n<h2>{}</h2>\n<p>{}</p>\n{}</section>\n", section.link,
                        section.heading, section.lead, section.body);
  }
  return sections.size() > 1 ? fmt::format("<nav>{}</nav>\n{}", links, html) : html;
}

std::string render(const Report& report) {
  std::string body;
  for (const std::string& text : report.summary) body += fmt::format("<p>{}</p>\n", escape(text));
  for (const std::string& text : report.warnings) {
    body += fmt::format("<p class=\"warning\">{}</p>\n", escape(text));
  }
  if (report.training.history.empty() && !report.metrics) {
    body += "<p>No epoch has ended yet.</p>\n";
  }
  body += tiles(score_tiles(report) + run_tiles(report.training));
  body += with_contents(sections_of(report));
  if (!report.settings.empty()) {
    body += folded("Settings", fmt::format("<pre>{}</pre>", escape(report.settings)));
  }
  return page(report.title, body);
}

}  // namespace rectifier::report
