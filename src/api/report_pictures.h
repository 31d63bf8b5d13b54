#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "api/inference.h"
#include "api/report.h"
#include "report/report.h"

// Chooses and makes a report's pictures. Their number and size are bounded.
namespace rectifier::api {

/// An image that cannot be read gives an empty picture.
std::vector<report::Picture> thumbnails(std::span<const ShownImage> images, int side,
                                        ThreadPool& pool);

/// Sets the report's examples and mistakes.
void add_examples(report::Report& page, const data::Dataset& dataset,
                  std::span<const evaluate::ImageOutcome> outcomes, ThreadPool& pool);

/// Sets its neighbours, which are looked for among `most` or fewer of the scored images.
void add_neighbours(report::Report& page, const Inference& inference,
                    std::span<const evaluate::ImageOutcome> outcomes, size_t most, ThreadPool& pool,
                    Observer& observer);

/// None unless the network starts with a convolution. For `grey` images only the sum of a filter's
/// colours acts, and that is drawn.
report::Filters first_filters(const model::Model& model, bool grey);

}  // namespace rectifier::api
