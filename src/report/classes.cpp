// The sections that have a row for each class.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "report/chart.h"
#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

// With more classes than this, a curve shows them all and bars show the ends.
constexpr size_t most_bars = 30;
constexpr size_t bars_at_an_end = 10;
constexpr size_t most_rows = 1000;
constexpr int most_bar_steps = 5;

/// A figure of a class, in percent.
struct Entry {
  size_t label = 0;
  double value = 0;
};

double error_of(const ClassScore& score) { return 100 * (1 - score.recall().value()); }

/// For the classes that have images, the largest first.
std::vector<Entry> ranked(const Metrics& metrics, const std::function<double(size_t)>& figure) {
  std::vector<Entry> entries;
  for (size_t label = 0; label < metrics.per_class.size(); ++label) {
    if (metrics.per_class[label].images > 0) entries.push_back({label, figure(label)});
  }
  std::ranges::stable_sort(entries, std::greater(), &Entry::value);
  return entries;
}

std::vector<double> values_of(const std::vector<Entry>& entries) {
  std::vector<double> values;
  for (const Entry& entry : entries) values.push_back(entry.value);
  return values;
}

std::string error_bars(const Report& report, const Scale& scale, std::span<const Entry> errors) {
  std::string rows;
  for (const auto& [label, error] : errors) {
    const ClassScore& score = report.metrics->per_class[label];
    const Interval& range = report.class_intervals[label];
    rows += row({name(score.name),
                 bar(scale, error, "orange", Interval{100 * range.low, 100 * range.high}),
                 percent(error / 100),
                 grouped(score.images - score.correct) + " of " + grouped(score.images)});
  }
  return table({"Class", bar_axis(scale, "%"), "Error", "Wrong"}, rows, "bars");
}

std::string error_curve(const Metrics& metrics, const std::vector<Entry>& errors) {
  const auto top5_error = [&](size_t label) {
    const ClassScore& score = metrics.per_class[label];
    return 100 - 100 * static_cast<double>(score.top5_correct) / static_cast<double>(score.images);
  };
  return draw({"Every class",
               "%",
               "classes, sorted for each curve",
               {{"error", "orange", values_of(errors)},
                {"top-5 error", "green", values_of(ranked(metrics, top5_error))}}});
}

std::string score_table(const Report& report, std::span<const Entry> errors) {
  std::vector<std::string> headings{"Class", "Images", "Precision", "Recall", "F1"};
  if (report.rival) headings.emplace_back("The other's recall");
  std::string rows;
  for (const Entry& entry : errors.first(std::min(errors.size(), most_rows))) {
    const ClassScore& score = report.metrics->per_class[entry.label];
    std::vector cells{name(score.name), grouped(score.images), percent(score.precision()),
                      percent(score.recall()), percent(score.f1())};
    if (report.rival)
      cells.push_back(percent(report.rival->metrics.per_class[entry.label].recall()));
    rows += row(cells);
  }
  const std::string part = errors.size() > most_rows
                               ? fmt::format(" of the hardest {} classes", grouped(most_rows))
                               : "";
  return folded("Precision, recall and F1" + part,
                "<p>Precision is the share of the images taken for a class that belong to it; "
                "recall is the share of its images that are found.</p>" +
                    table(headings, rows));
}

/// "+1.5", "−0.2", "0.0"
std::string with_sign(double points, int decimals) {
  const char* sign = points < 0 ? "−" : "+";
  return fmt::format("{}{:.{}f}", points == 0 ? "" : sign, std::abs(points), decimals);
}

std::string gain_bars(const Report& report, std::span<const Entry> gains) {
  const auto [least, most] = std::ranges::minmax(gains, {}, &Entry::value);
  const Scale scale = Scale::covering(least.value, most.value, most_bar_steps);
  std::string rows;
  for (const auto& [label, gain] : gains) {
    const ClassScore& score = report.metrics->per_class[label];
    rows +=
        row({name(score.name), bar(scale, gain, gain > 0 ? "blue" : "orange"), with_sign(gain, 1),
             fmt::format(R"(<span class="blue">{}</span>)", percent(score.recall())),
             fmt::format(R"(<span class="orange">{}</span>)",
                         percent(report.rival->metrics.per_class[label].recall()))});
  }
  return table({"Class", bar_axis(scale, ""), "Points", "This", "Other"}, rows, "bars");
}

std::string gain_cards(const Report& report) {
  const auto gain = [&](size_t label) {
    return 100 * error_difference(report.rival->metrics.per_class[label],
                                  report.metrics->per_class[label])
                     .value();
  };
  const std::vector<Entry> gains = ranked(*report.metrics, gain);
  if (gains.size() <= most_bars) {
    return card("<b>Difference in accuracy, by class</b>", gain_bars(report, gains));
  }
  const std::vector<Entry> worst(gains.rbegin(), gains.rbegin() + bars_at_an_end);
  return draw({"Difference in accuracy, in points",
               "",
               "classes, sorted",
               {{"", "blue", values_of(gains)}}}) +
         columns(card("<b>Where this model does best</b>",
                      gain_bars(report, std::span(gains).first(bars_at_an_end))) +
                 card("<b>Where the other does best</b>", gain_bars(report, worst)));
}

/// The 95% interval of the difference between two accuracies on the same images, by Agresti and
/// Min's rule: Wald's, with half an image added to each of the four outcomes.
Interval paired_interval(int64_t gained, int64_t lost, int64_t count) {
  const double total = static_cast<double>(count) + 2;
  const double difference = static_cast<double>(gained - lost) / total;
  const double changed = static_cast<double>(gained + lost + 1) / total;
  const double margin = 1.959964 * std::sqrt((changed - difference * difference) / total);
  return {std::max(-1.0, difference - margin), std::min(1.0, difference + margin)};
}

std::string comparison_tiles(const Report& report) {
  const Rival& rival = *report.rival;
  const Scores& scores = report.metrics->scores;
  const auto model_tile = [](const char* colour, const std::string& model, double error,
                             int64_t alone) {
    return tile(fmt::format(R"(<div class="{}">{}</div>)", colour, file_name(model)),
                percent(1 - error, 2), "alone gets " + images(alone) + " right");
  };
  const Interval range = paired_interval(rival.losses, rival.wins, scores.images);
  const double gain =
      100 * static_cast<double>(rival.losses - rival.wins) / static_cast<double>(scores.images);
  return tiles(model_tile("blue", report.model, scores.top1_error, rival.losses) +
               model_tile("orange", rival.name, rival.metrics.scores.top1_error, rival.wins) +
               tile("Difference, in points", with_sign(gain, 2),
                    fmt::format("95% interval {} to {}, so it {} chance",
                                with_sign(100 * range.low, 2), with_sign(100 * range.high, 2),
                                range.low > 0 || range.high < 0 ? "is more than" : "may be")));
}

}  // namespace

Section classes_section(const Report& report) {
  const Metrics& metrics = *report.metrics;
  const std::vector<Entry> errors =
      ranked(metrics, [&](size_t label) { return error_of(metrics.per_class[label]); });
  double most = 0;
  for (const Entry& entry : errors) most = std::max(most, report.class_intervals[entry.label].high);
  const Scale scale = Scale::covering(0, 100 * most, most_bar_steps);
  const std::span all(errors);
  const std::string bars =
      errors.size() <= most_bars
          ? card("", error_bars(report, scale, all))
          : error_curve(metrics, errors) +
                columns(card("<b>The hardest</b>",
                             error_bars(report, scale, all.first(bars_at_an_end))) +
                        card("<b>The easiest</b>",
                             error_bars(report, scale, all.last(bars_at_an_end))));
  return {"Classes", "Each class's error",
          "The hardest classes come first, and are where more images would help most; a thin line "
          "is the 95% interval, which is wide where a class has few images.",
          bars + score_table(report, errors)};
}

Section comparison_section(const Report& report) {
  if (!report.rival) return {};
  return {"Comparison", "Against another model",
          fmt::format(R"(Both saw the same images; a difference above zero means that )"
                      R"(<span class="blue">{}</span> is right more often than )"
                      R"(<span class="orange">{}</span>.)",
                      inline_name(report.model), inline_name(report.rival->name)),
          comparison_tiles(report) + gain_cards(report)};
}

}  // namespace rectifier::report
