#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>

#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

constexpr size_t most_classes = 30;  // in a matrix that can be read
constexpr size_t most_beside_pairs = 12;
constexpr size_t most_upright_names = 4;
constexpr size_t most_pairs = 12;

double share_of_class(const Metrics& metrics, const Confusion& cell) {
  return static_cast<double>(cell.images) /
         static_cast<double>(metrics.per_class[cell.label].images);
}

std::string matrix(const Metrics& metrics) {
  const size_t classes = metrics.per_class.size();
  std::vector<std::string> cells(classes * classes, "<td>");
  for (const Confusion& cell : metrics.confusion) {
    // The root lets a few percent of mistakes show beside a full diagonal.
    cells[cell.label * classes + cell.predicted] = fmt::format(
        R"(<td class="{}" style="--heat:{:.0f}%">{})", cell.label == cell.predicted ? "right" : "",
        55 * std::sqrt(share_of_class(metrics, cell)), cell.images);
  }
  std::string head;
  std::string rows;
  for (size_t label = 0; label < classes; ++label) {
    const std::string heading = "<th>" + name(metrics.per_class[label].name);
    head += heading;
    rows += "\n<tr>" + heading;
    for (size_t column = 0; column < classes; ++column) rows += cells[label * classes + column];
  }
  // The cells share what the names leave of the card's width.
  return card("<b>True class (row) and the model's answer (column)</b>",
              fmt::format(R"html(<div class="scroll"><table class="matrix{}" )html"
                          R"html(style="--cell:min(8rem, 72cqw / {})"><thead><tr><th>{})html"
                          "<tbody>{}</table></div>",
                          classes <= most_upright_names ? " few" : "", classes, head, rows));
}

std::string pairs(const Metrics& metrics) {
  std::vector<Confusion> wrong;
  std::ranges::copy_if(metrics.confusion, std::back_inserter(wrong),
                       [](const Confusion& cell) { return cell.label != cell.predicted; });
  if (wrong.empty()) return {};
  std::ranges::stable_sort(wrong, std::greater(), &Confusion::images);
  wrong.resize(std::min(wrong.size(), most_pairs));
  std::string rows;
  for (const Confusion& cell : wrong) {
    rows +=
        row({name(metrics.per_class[cell.label].name), name(metrics.per_class[cell.predicted].name),
             grouped(cell.images), percent(share_of_class(metrics, cell))});
  }
  return card("<b>The most confused pairs</b>",
              table({"True class", "Taken for", "Images", "Of class"}, rows, "pairs"));
}

}  // namespace

Section confusion_section(const Report& report) {
  const Metrics& metrics = *report.metrics;
  const size_t classes = metrics.per_class.size();
  // With two classes, the matrix is the list of pairs.
  const std::string cards =
      (classes <= most_classes ? matrix(metrics) : "") + (classes > 2 ? pairs(metrics) : "");
  return {"Confusion", "What is taken for what",
          "Classes that are often taken for each other look alike to the model, or overlap in "
          "their labels.",
          classes <= most_beside_pairs ? columns(cards) : cards};
}

}  // namespace rectifier::report
