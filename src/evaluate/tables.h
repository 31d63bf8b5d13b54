#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "base/files.h"
#include "data/dataset.h"
#include "evaluate/metrics.h"
#include "rectifier/predict.h"

// The CSV files of `predict` and `eval`.
namespace rectifier::evaluate {

/// Refuses to write over anything but an empty file or one of these tables. A list of labels and a
/// run's split are .csv files too.
void require_own_table(const std::filesystem::path& path);

std::string prediction_header(int top);
std::string prediction_row(const Prediction& prediction);

/// A header, and a row for each outcome.
void write_outcomes(AtomicFile& file, const data::Dataset& dataset,
                    std::span<const ImageOutcome> outcomes);

}  // namespace rectifier::evaluate
