#include "evaluate/tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "data/csv.h"

namespace rectifier::evaluate {
namespace {

constexpr size_t bytes_written_at_once = 1 << 16;
constexpr std::string_view prediction_columns = "path";
constexpr std::string_view outcome_columns = "path,label,correct,label_rank,label_probability";

/// `columns`, then "class,probability,class_2,probability_2" and so on.
std::string header_row(std::string_view columns, int top) {
  std::string row = fmt::format("{},class,probability", columns);
  for (int rank = 2; rank <= top; ++rank) row += fmt::format(",class_{0},probability_{0}", rank);
  return row + '\n';
}

std::string guess_fields(const std::string& name, float probability) {
  return fmt::format(",{},{:.6g}", data::csv_field(name), probability);
}

}  // namespace

void require_own_table(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return;
  const MappedFile file(path);
  const auto starts_with = [&](std::string_view columns) {
    return file.text().starts_with(fmt::format("{},class,probability", columns));
  };
  if (file.text().empty() || starts_with(prediction_columns) || starts_with(outcome_columns))
    return;
  refuse(
      "--csv would replace {}, which neither eval nor predict wrote; remove it, or give another "
      "name.",
      path.string());
}

std::string prediction_header(int top) { return header_row(prediction_columns, top); }

std::string prediction_row(const Prediction& prediction) {
  std::string row = data::csv_field(prediction.path);
  for (const Guess& guess : prediction.top) row += guess_fields(guess.name, guess.probability);
  return row + '\n';
}

void write_outcomes(AtomicFile& file, const data::Dataset& dataset,
                    std::span<const ImageOutcome> outcomes) {
  const auto top = static_cast<int>(std::min<size_t>(dataset.classes.size(), ImageOutcome::kept));
  std::string rows = header_row(outcome_columns, top);
  for (const ImageOutcome& outcome : outcomes) {
    rows += fmt::format("{},{},{:d},{},{:.6g}", data::csv_field(dataset.path_of(outcome.item)),
                        data::csv_field(dataset.classes[outcome.label]), outcome.correct(),
                        outcome.rank + 1, outcome.label_probability);
    for (const Ranked& guess : std::span(outcome.best).first(top)) {
      rows += guess_fields(dataset.classes[guess.label], guess.probability);
    }
    rows += '\n';
    if (rows.size() < bytes_written_at_once) continue;
    file.write(rows);
    rows.clear();
  }
  file.write(rows);
}

}  // namespace rectifier::evaluate
