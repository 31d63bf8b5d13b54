#include <fmt/format.h>

#include <algorithm>

#include "report/chart.h"
#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

constexpr size_t most_rows = 1000;

/// What is drawn of a run. A curve that was not measured is empty.
struct Curves {
  std::vector<double> train_error, train_loss, error, top5_error, loss, rate, speed;

  explicit Curves(std::span<const Epoch> history) {
    for (const Epoch& epoch : history) {
      train_error.push_back(100 * epoch.train_top1_error);
      train_loss.push_back(epoch.train_loss);
      rate.push_back(epoch.lr);
      if (epoch.images_per_second > 0) speed.push_back(epoch.images_per_second);
      if (const auto& scores = epoch.validation) {
        error.push_back(100 * scores->top1_error);
        if (scores->top5_error) top5_error.push_back(100 * *scores->top5_error);
        loss.push_back(scores->loss);
      }
    }
  }
};

std::string chart(const char* title, const char* unit, std::vector<Series> series, int best = 0) {
  return draw({title, unit, "epoch", std::move(series), best});
}

std::string epoch_table(const Training& training, bool timed) {
  const auto shown = training.history.last(std::min(training.history.size(), most_rows));
  std::vector<std::string> headings{"Epoch", "Rate", "Loss", "Error"};
  if (shown.front().validation) headings.insert(headings.end(), {"Val. loss", "Val. error"});
  if (timed) headings.insert(headings.end(), {"Images a second", "Waiting for data"});
  std::string rows;
  for (const Epoch& epoch : shown) {
    std::vector cells{std::to_string(epoch.number), fmt::format("{:.3g}", epoch.lr),
                      fmt::format("{:.4f}", epoch.train_loss), percent(epoch.train_top1_error, 2)};
    if (const auto& scores = epoch.validation) {
      cells.push_back(fmt::format("{:.4f}", scores->loss));
      cells.push_back(percent(scores->top1_error, 2));
    }
    if (timed) {
      cells.push_back(fmt::format("{:.0f}", epoch.images_per_second));
      cells.push_back(percent(epoch.data_wait));
    }
    rows += row(cells, epoch.number == training.best_epoch ? "best" : "");
  }
  const bool all = shown.size() == training.history.size();
  return folded(all ? "Each epoch" : fmt::format("The last {} epochs", grouped(most_rows)),
                table(headings, rows));
}

std::string one_run(const Training& training) {
  const Curves run(training.history);
  const int best = run.error.empty() ? 0 : training.best_epoch;
  std::string charts =
      chart("Error", "%",
            {{"training", "blue", run.train_error},
             {"validation", "orange", run.error},
             {"top-5", "green", run.top5_error}},
            best) +
      chart("Loss", "", {{"training", "blue", run.train_loss}, {"validation", "orange", run.loss}},
            best);
  if (!run.speed.empty()) {
    charts += chart("Learning rate at the epoch's end", "", {{"", "blue", run.rate}}) +
              chart("Images a second", "", {{"", "blue", run.speed}});
  }
  return columns(charts) + epoch_table(training, !run.speed.empty());
}

std::string two_runs(const Report& report) {
  const Curves first(report.training.history);
  const Curves second(report.rival->history);
  using Curve = std::vector<double> Curves::*;
  const auto both = [&](Curve validation, Curve training) {
    return std::vector<Series>{{report.model, "blue", first.*validation},
                               {"training", "blue dashed", first.*training},
                               {report.rival->name, "orange", second.*validation},
                               {"training", "orange dashed", second.*training}};
  };
  return columns(chart("Validation error", "%", both(&Curves::error, &Curves::train_error)) +
                 chart("Validation loss", "", both(&Curves::loss, &Curves::train_loss)));
}

}  // namespace

Section curves_section(const Report& report) {
  if (report.training.history.empty()) return {};
  const bool paired = report.rival && !report.rival->history.empty();
  return {"Curves", "Learning curves",
          "Error and loss should fall; if they fall on the training images but rise on the "
          "validation images, the network is learning its training images by heart.",
          paired ? two_runs(report) : one_run(report.training)};
}

}  // namespace rectifier::report
