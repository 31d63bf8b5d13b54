#include "report/run_report.h"

#include <fmt/format.h>

#include "report/chart.h"
#include "report/html.h"

namespace rectifier::report {
namespace {

std::string percent(double fraction) { return fmt::format("{:.2f}%", 100 * fraction); }

std::string tile(std::string_view name, const std::string& value) {
  return fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", name, value);
}

std::string tiles(const Run& run) {
  std::string html;
  if (const auto& scores = run.history[run.best_epoch - 1].validation) {
    html += tile("Validation accuracy", percent(1 - scores->top1_error));
    html += tile("Balanced accuracy", percent(scores->balanced_accuracy));
    if (scores->top5_error) html += tile("Top-5 accuracy", percent(1 - *scores->top5_error));
    html += tile("Best epoch", std::to_string(run.best_epoch));
  }
  double seconds = 0;
  for (const Epoch& epoch : run.history) seconds += epoch.seconds;
  html += tile("Epochs done", fmt::format("{} of {}", run.history.size(), run.epochs));
  html += tile("Time", seconds < 600 ? fmt::format("{:.1f} s", seconds)
                                     : fmt::format("{:.0f} min", seconds / 60));
  return fmt::format("<dl class=\"tiles\">\n{}</dl>\n", html);
}

std::string charts(const Run& run) {
  Chart error{"Error", "%", {{"training"}, {"validation"}, {"validation, top-5"}}, run.best_epoch};
  Chart loss{"Loss", "", {{"training"}, {"validation"}}, run.best_epoch};
  Chart rate{"Learning rate at the epoch's end", "", {{}}};
  Chart speed{"Images a second", "", {{}}};
  for (const Epoch& epoch : run.history) {
    error.series[0].values.push_back(100 * epoch.train_top1_error);
    loss.series[0].values.push_back(epoch.train_loss);
    rate.series[0].values.push_back(epoch.lr);
    speed.series[0].values.push_back(epoch.images_per_second);
    if (const auto& scores = epoch.validation) {
      error.series[1].values.push_back(100 * scores->top1_error);
      if (scores->top5_error) error.series[2].values.push_back(100 * *scores->top5_error);
      loss.series[1].values.push_back(scores->loss);
    }
  }
  return fmt::format("<div class=\"charts\">\n{}{}{}{}</div>\n", draw(error), draw(loss),
                     draw(rate), draw(speed));
}

std::string epoch_table(const Run& run) {
  std::string html =
      "<tr><th>Epoch<th>Rate<th>Loss<th>Error<th>Validation loss<th>Validation error"
      "<th>Images a second<th>Waiting for data\n";
  for (const Epoch& epoch : run.history) {
    const auto& scores = epoch.validation;
    html += fmt::format("<tr{}><td>{}<td>{:.3g}<td>{:.4f}<td>{}<td>{}<td>{}<td>{:.0f}<td>{}\n",
                        epoch.number == run.best_epoch ? " class=\"best\"" : "", epoch.number,
                        epoch.lr, epoch.train_loss, percent(epoch.train_top1_error),
                        scores ? fmt::format("{:.4f}", scores->loss) : "",
                        scores ? percent(scores->top1_error) : "", epoch.images_per_second,
                        percent(epoch.data_wait));
  }
  return fmt::format("<details><summary>Each epoch</summary>\n<table>\n{}</table></details>\n",
                     html);
}

}  // namespace

std::string run_report(const Run& run) {
  std::string body =
      fmt::format("<h1>{}</h1>\n<p>{}</p>\n", escape(run.title), escape(run.summary));
  for (const std::string& warning : run.warnings) {
    body += fmt::format("<p class=\"warning\">{}</p>\n", escape(warning));
  }
  body += run.history.empty() ? "<p>No epoch has ended yet.</p>\n"
                              : tiles(run) + charts(run) + epoch_table(run);
  body += fmt::format("<details><summary>Settings</summary>\n<pre>{}</pre></details>\n",
                      escape(run.settings));
  return page(run.title, body);
}

}  // namespace rectifier::report
