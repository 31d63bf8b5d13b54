#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "data/dataset.h"
#include "evaluate/metrics.h"
#include "rectifier/predict.h"

// The CSV files of `predict` and `eval`.
namespace rectifier::evaluate {

/// The columns of `eval` that come before the best classes.
constexpr std::string_view outcome_columns = "path,label,correct,label_rank,label_probability";

/// `columns`, then "class,probability,class_2,probability_2" and so on, and a line break.
std::string header_row(std::string_view columns, int top);

std::string prediction_row(const Prediction& prediction);

/// A header, and a row for each outcome.
void write_outcomes(AtomicFile& file, const data::Dataset& dataset,
                    std::span<const ImageOutcome> outcomes);

}  // namespace rectifier::evaluate
