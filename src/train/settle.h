#pragma once

#include <cstdint>
#include <string>

#include "data/training_data.h"
#include "model/network.h"
#include "plan/options.h"
#include "train/recipe.h"

// From a recipe as it was asked for to one with every choice made, and on to what each part needs.
namespace rectifier::train {

/// What the choices depend on.
struct DataFacts {
  data::Size typical_size;
  int64_t images = 0;  ///< to train on
  int classes = 0;
};

DataFacts facts_of(const data::Dataset& dataset, ThreadPool& pool);

/// The recipe with a value for every key that needs one, and the rate for its batch.
Recipe settle(const RecipeRequest& request, const DataFacts& facts);

/// Builds the recipe's network, which must be named. Without `classes` it keeps its own number.
model::Network build_network(const Recipe& recipe, std::optional<int> classes = {});

data::View view_for(const Recipe& recipe, const model::Network& network);
data::TrainingOptions data_options(const Recipe& recipe, const data::View& view);
model::Preprocessing preprocessing_for(const Recipe& recipe, const data::View& view,
                                       const data::Statistics& statistics);
plan::Options training_options(const Recipe& recipe, int batch);

}  // namespace rectifier::train
