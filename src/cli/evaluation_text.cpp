#include "cli/evaluation_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "cli/text.h"

namespace rectifier::cli {
namespace {

constexpr size_t most_classes_shown = 20;
constexpr size_t most_classes_in_matrix = 12;
constexpr size_t most_confusions_shown = 10;

std::string percent_or_dash(std::optional<double> share) { return share ? percent(*share) : "-"; }

std::string interval_text(const Interval& interval) {
  return fmt::format("(95% interval: {} to {})", percent(interval.low), percent(interval.high));
}

std::string totals(const Evaluation& evaluation) {
  const Scores& scores = evaluation.scores;
  Table table({"images", ">" + grouped(scores.images), ""});
  table.add({"top-1 error", percent(scores.top1_error), interval_text(evaluation.top1_interval)});
  if (scores.top5_error) {
    table.add(
        {"top-5 error", percent(*scores.top5_error), interval_text(*evaluation.top5_interval)});
  }
  table.add({"accuracy", percent(1 - scores.top1_error)});
  table.add({"balanced accuracy", percent(scores.balanced_accuracy)});
  if (evaluation.roc_auc) table.add({"ROC AUC", fmt::format("{:.4f}", *evaluation.roc_auc)});
  table.add({"loss", fmt::format("{:.4f}", scores.loss)});
  if (!evaluation.skipped.empty()) table.add({"skipped", grouped(std::ssize(evaluation.skipped))});
  return table.text();
}

std::string class_table(std::vector<ClassScore> classes) {
  std::erase_if(classes, [](const ClassScore& score) { return score.images == 0; });
  std::ranges::stable_sort(classes, {}, &ClassScore::recall);
  Table table({"class", ">images", ">precision", ">recall", ">F1"});
  for (const ClassScore& score :
       std::span(classes).first(std::min(classes.size(), most_classes_shown))) {
    table.add({score.name, grouped(score.images), percent_or_dash(score.precision()),
               percent_or_dash(score.recall()), percent_or_dash(score.f1())});
  }
  return table.text() + more_line(classes.size(), most_classes_shown, "better classes");
}

/// Columns go by number, since the names would make it too wide.
std::string confusion_matrix(const Metrics& metrics) {
  const size_t classes = metrics.per_class.size();
  std::vector<std::string> headings{">", "label \\ taken for"};
  std::vector<std::vector<std::string>> rows;
  for (size_t label = 0; label < classes; ++label) {
    headings.push_back(fmt::format(">#{}", label + 1));
    rows.push_back({fmt::format("#{}", label + 1), metrics.per_class[label].name});
    rows.back().resize(2 + classes, ".");
  }
  for (const Confusion& cell : metrics.confusion) {
    rows[cell.label][2 + cell.predicted] = grouped(cell.images);
  }
  Table table(headings);
  for (const auto& row : rows) table.add(row);
  return table.text();
}

std::string commonest_confusions(const Metrics& metrics) {
  std::vector<Confusion> cells = metrics.confusion;
  std::erase_if(cells, [](const Confusion& cell) { return cell.label == cell.predicted; });
  if (cells.empty()) return "No image is taken for another class.\n";
  std::ranges::stable_sort(cells, std::greater(), &Confusion::images);
  Table table({"label", "taken for", ">images"});
  for (const Confusion& cell :
       std::span(cells).first(std::min(cells.size(), most_confusions_shown))) {
    table.add({metrics.per_class[cell.label].name, metrics.per_class[cell.predicted].name,
               grouped(cell.images)});
  }
  return table.text() + more_line(cells.size(), most_confusions_shown, "pairs");
}

std::vector<std::string> error_row(const std::string& name, double own, double other) {
  return {name, percent(own), percent(other), fmt::format("{:+.2f}", 100 * (own - other))};
}

/// The classes that differ most, from this model's greatest gain to its greatest loss.
std::string comparison_text(const Metrics& own, const Comparison& other) {
  const auto difference = [&](size_t label) {
    return error_difference(own.per_class[label], other.per_class[label]).value_or(0);
  };
  std::vector<size_t> labels(own.per_class.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::erase_if(labels, [&](size_t label) { return own.per_class[label].images == 0; });
  const std::string more = more_line(labels.size(), most_classes_shown, "classes that differ less");
  std::ranges::stable_sort(labels, std::greater(),
                           [&](size_t i) { return std::abs(difference(i)); });
  labels.resize(std::min(labels.size(), most_classes_shown));
  std::ranges::stable_sort(labels, {}, difference);

  Table table({"top-1 error", ">this", ">other", ">difference"});
  table.add(error_row("(all)", own.scores.top1_error, other.scores.top1_error));
  for (const size_t label : labels) {
    table.add(error_row(own.per_class[label].name, 1 - *own.per_class[label].recall(),
                        1 - *other.per_class[label].recall()));
  }
  return fmt::format("Against {}: only this model is right on {}, and only the other on {}.\n",
                     printable(other.model.string()), grouped(other.fixed), grouped(other.broken)) +
         table.text() + more;
}

}  // namespace

std::string evaluation_text(const Evaluation& evaluation) {
  const bool few = evaluation.per_class.size() <= most_classes_in_matrix;
  std::string text = totals(evaluation) + '\n' + class_table(evaluation.per_class) + '\n' +
                     (few ? confusion_matrix(evaluation) : commonest_confusions(evaluation));
  if (evaluation.against) text += '\n' + comparison_text(evaluation, *evaluation.against);
  return text;
}

}  // namespace rectifier::cli
