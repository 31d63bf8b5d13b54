#pragma once

#include <cstdint>
#include <string>

#include "data/training_data.h"
#include "model/model_file.h"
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

/// The trained model that a recipe's `from` names.
struct Source {
  const model::Model& model;
  bool same_classes = false;  ///< as the data's
};

DataFacts facts_of(const data::Dataset& dataset, ThreadPool& pool);

/// The request with its recipe named. Where it names no recipe, network or trained model, that is
/// `fine-tune` for photos and `fast` for small images.
RecipeRequest with_recipe(RecipeRequest request, data::Size images);

/// The recipe with a value for every key that needs one, and the rate for its batch. If it has a
/// `from` and there is no `source`, a preset stands in for that.
Recipe settle(const RecipeRequest& request, const DataFacts& facts, const Source* source = nullptr);

/// Builds the network that the recipe names, or else the source's. Without `classes` it keeps its
/// own number.
model::Network build_network(const Recipe& recipe, std::optional<int> classes = {},
                             const model::Model* source = nullptr);

data::View view_for(const Recipe& recipe, const model::Network& network);
data::TrainingOptions data_options(const Recipe& recipe, const data::View& view);
model::Preprocessing preprocessing_for(const Recipe& recipe, const data::View& view,
                                       const data::Statistics& statistics,
                                       const model::Model* source = nullptr);
plan::Options training_options(const Recipe& recipe, int batch);

}  // namespace rectifier::train
