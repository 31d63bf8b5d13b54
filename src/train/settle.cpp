#include "train/settle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "train/schedule.h"
#include "train/transfer.h"

namespace rectifier::train {
namespace {

// For a recipe that names no network.
constexpr const char* small_network = "prelu-tiny";
constexpr const char* photo_network = "alexnet";
constexpr const char* stand_in_network = "resnet18";
constexpr int least_photo_side = 128;
// The sides at which the small network is used.
constexpr int least_small_side = 16;
constexpr int most_small_side = 64;
// Smaller images are mostly digits and letters, which a mirror changes.
constexpr int least_mirrored_side = 32;
// Shifts slow the first epochs down, and pay only once a network could learn its images by heart.
constexpr int least_shifted_epochs = 20;
constexpr double most_rate_growth = 1.5;
// Fine-tuning's multiply-adds: about two minutes of two cores. The first layers learn least.
constexpr double tuning_budget = 4e13;
constexpr int least_measured_batch = 8;  // in fewer images, the statistics are mostly noise
constexpr double least_rate_share = 0.01;
constexpr double most_tuning_epochs = 15;
constexpr double frozen_share = 0.55;

int short_side(data::Size size) { return std::min(size.height, size.width); }

std::string size_text(int height, int width) {
  return height == width ? std::to_string(height) : fmt::format("{}x{}", height, width);
}

/// The images' own size and proportions, as far as the small network's range allows.
std::string small_input(data::Size images) {
  const double scale = std::min(1.0, static_cast<double>(most_small_side) / short_side(images));
  const auto side = [&](int pixels) {
    return std::clamp(static_cast<int>(std::lround(pixels * scale)), least_small_side,
                      2 * most_small_side);
  };
  return size_text(side(images.height), side(images.width));
}

/// 100 up to 400 images, 45 for 2,000, and 15 from 18,000 on.
int suitable_epochs(int64_t images) {
  return std::clamp(static_cast<int>(std::lround(2000 / std::sqrt(images))), 15, 100);
}

/// As many as the budget allows, after the one that fits the classifier.
int tuning_epochs(const Recipe& recipe, const model::Graph& graph, int64_t images) {
  const int frozen = last_frozen(graph, recipe.freeze.value());
  int64_t step = 0;
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    step += graph.multiply_adds(graph.nodes[node]) * (node <= frozen ? 1 : 3);
  }
  const int fitting = recipe.fit_classifier.value() ? 1 : 0;
  const double left = tuning_budget / static_cast<double>(images) -
                      static_cast<double>(fitting * graph.multiply_adds());
  return fitting + static_cast<int>(std::clamp(std::round(left / static_cast<double>(step)), 1.0,
                                               most_tuning_epochs));
}

/// Leaves an epoch some thirty steps, where batch normalisation does not need more images.
int suitable_batch(const Recipe& recipe, const model::Graph& graph, int64_t images) {
  const uint64_t least = measures_statistics(graph) ? 32 : 8;
  const uint64_t most = recipe.from ? 32 : recipe.model == fast_network ? 256 : 128;
  return static_cast<int>(std::bit_floor(std::clamp<uint64_t>(images / 30, least, most)));
}

/// In proportion up to the batch that the rate was given for, where the gradient's noise sets the
/// limit. Beyond it the loss's curvature takes over: by the square root, and then not at all.
/// AdamW and batch normalisation damp the noise themselves, and take the square root throughout.
double rate_for_batch(const Recipe& recipe, const model::Graph& graph, int64_t batch) {
  if (recipe.lr_batch == 0) return recipe.lr;
  const double ratio = static_cast<double>(batch) / recipe.lr_batch;
  const double growth = std::min(std::sqrt(ratio), most_rate_growth);
  const bool damped = recipe.optimiser == plan::Optimiser::adamw || measures_statistics(graph);
  return recipe.lr * (damped ? growth : std::min(ratio, growth));
}

bool are_photos(data::Size images) { return short_side(images) >= least_photo_side; }

/// The recipe with its network named, unless that is the source's.
Recipe with_network(const RecipeRequest& request, data::Size images, const Source* source) {
  const RecipeRequest named = with_recipe(request, images);
  const Recipe asked = asked_for(named);
  if (source != nullptr && !asked.model) return load_recipe(named);
  const char* suitable = are_photos(images) ? photo_network : small_network;
  const std::string network = asked.model.value_or(asked.from ? stand_in_network : suitable);
  Recipe recipe = load_recipe(named, network);
  recipe.model = is_preset(network) ? network : std::filesystem::absolute(network).string();
  const bool chosen = !asked_for(request).model && !recipe.from;
  if (chosen && !are_photos(images) && !recipe.size) recipe.size = small_input(images);
  return recipe;
}

/// Takes the source's size and preprocessing for what the recipe leaves open.
void follow_source(Recipe& recipe, const model::Model& source) {
  const Shape input = source.graph.input_shape();
  const model::Preprocessing& kept = source.preprocessing;
  if (!recipe.size) recipe.size = size_text(input.height, input.width);
  const model::Size size = model::parse_size(*recipe.size);
  const auto scaled = [](int frame, int from, int to) {
    return static_cast<int>(std::lround(static_cast<double>(frame) * to / from));
  };
  recipe.frame =
      recipe.frame.value_or(size_text(scaled(kept.frame_height, input.height, size.height),
                                      scaled(kept.frame_width, input.width, size.width)));
  recipe.fit = recipe.fit.value_or(kept.fit);
  recipe.filter = recipe.filter.value_or(kept.filter);
  const model::Size mean{kept.normalisation.mean_height, kept.normalisation.mean_width};
  if (mean != model::Size{1, 1} && mean != model::parse_size(*recipe.frame)) {
    refuse(
        "{} subtracts a mean image of {}x{}, so its size cannot change; leave out --size and "
        "frame.",
        *recipe.from, mean.height, mean.width);
  }
  // AdamW's steps have the rate's size, whatever the weights'.
  if (const double size_meant = std::exchange(recipe.lr_weights, 0);
      size_meant > 0 && recipe.optimiser == plan::Optimiser::adamw) {
    const double ratio = typical_weight(source) / size_meant;
    if (ratio > 0) recipe.lr *= std::clamp(ratio, least_rate_share, 1.0);
  }
  if (std::filesystem::exists(*recipe.from)) {
    recipe.from = std::filesystem::absolute(*recipe.from).string();
  }
}

/// The weights after a dropout layer suit only the form that they were trained with.
void follow_dropout(Recipe& recipe, const model::Graph& source) {
  for (const model::Node& node : source.nodes) {
    const auto* dropout = std::get_if<model::Dropout>(&node.layer);
    if (dropout == nullptr) continue;
    if (recipe.rescale_dropout.value_or(dropout->rescale) != dropout->rescale) {
      refuse("The weights of {} suit only their own form of dropout; add --set rescale_dropout={}.",
             *recipe.from, dropout->rescale);
    }
    if (recipe.model) recipe.rescale_dropout = dropout->rescale;
  }
}

/// The source's layers. Their own rates and decays belonged to the recipe that trained them.
model::Network network_of(const model::Model& source, const model::Overrides& overrides) {
  model::Graph graph = source.graph;
  for (model::Parameter& parameter : graph.parameters) {
    if (parameter.start.kind != model::Distribution::Kind::whitening) parameter.rate_factor = 1;
    parameter.decay.reset();
  }
  return model::parse_network(model::to_toml(graph), graph.name, overrides);
}

}  // namespace

DataFacts facts_of(const data::Dataset& dataset, ThreadPool& pool) {
  return {data::typical_size(dataset, pool),
          static_cast<int64_t>(dataset.count(data::Split::train)),
          static_cast<int>(dataset.classes.size())};
}

RecipeRequest with_recipe(RecipeRequest request, data::Size images) {
  if (!request.source.empty()) return request;
  const Recipe asked = asked_for(request);
  // No trained network can take these.
  const bool changes = asked.width != 1 || asked.activation != "network" || asked.init != "auto" ||
                       asked.normalise != Normalise::channel;
  if (asked.model || asked.from || (are_photos(images) && changes)) {
    request.source = usual_recipe(asked);
  } else {
    request.source = are_photos(images) ? "fine-tune" : "fast";
  }
  return request;
}

Recipe settle(const RecipeRequest& request, const DataFacts& facts, const Source* source) {
  Recipe recipe = with_network(request, facts.typical_size, source);
  if (source != nullptr) {
    follow_source(recipe, source->model);
    follow_dropout(recipe, source->model.graph);
  }
  const model::Network network =
      build_network(recipe, facts.classes, source != nullptr ? &source->model : nullptr);
  const data::View view = view_for(recipe, network);
  recipe.size = size_text(view.input.height, view.input.width);
  recipe.frame = size_text(view.frame.height, view.frame.width);
  recipe.fit = view.fit;
  recipe.filter = view.filter;

  if (recipe.time || recipe.steps) recipe.epochs = recipe.epochs.value_or(max_epochs);
  if (recipe.from) {
    recipe.fit_classifier =
        recipe.fit_classifier.value_or(source == nullptr || !source->same_classes);
    recipe.freeze = recipe.freeze.value_or(freeze_within(network.graph, frozen_share));
    recipe.epochs = recipe.epochs.value_or(tuning_epochs(recipe, network.graph, facts.images));
  }
  recipe.epochs = recipe.epochs.value_or(suitable_epochs(facts.images));
  recipe.batch = recipe.batch.value_or(suitable_batch(recipe, network.graph, facts.images));
  const int64_t batch = std::min<int64_t>(*recipe.batch, facts.images);
  recipe.freeze_statistics = recipe.freeze_statistics.value_or(batch < least_measured_batch);
  recipe.lr = rate_for_batch(recipe, network.graph, batch);
  recipe.lr_batch = 0;

  recipe.flip = recipe.flip.value_or(short_side(facts.typical_size) >= least_mirrored_side);
  const bool pays = recipe.model == fast_network || *recipe.epochs >= least_shifted_epochs;
  const bool shifts = view.frame == view.input && pays && recipe.crop_area == 0;
  recipe.shift = recipe.shift.value_or(shifts ? short_side(view.input) / 12 : 0);
  return recipe;
}

model::Network build_network(const Recipe& recipe, std::optional<int> classes,
                             const model::Model* source) {
  // A preset's own initialisation is its paper's, made for pixels from 0 to 255.
  const std::string automatic = !recipe.model || is_preset(*recipe.model) ? "he" : "network";
  const std::string init = recipe.init == "auto" ? automatic : recipe.init;

  model::Overrides overrides{
      .width = recipe.width, .classes = classes, .rescale_dropout = recipe.rescale_dropout};
  if (recipe.activation != "network") {
    overrides.activation = model::parse_activation(recipe.activation);
  }
  if (init != "network") overrides.init = model::parse_initialisation(init);
  if (recipe.size) overrides.size = model::parse_size(*recipe.size);
  return recipe.model ? model::load_network(*recipe.model, overrides)
                      : network_of(*source, overrides);
}

data::View view_for(const Recipe& recipe, const model::Network& network) {
  const Shape input = network.graph.input_shape();
  const model::Size frame = recipe.frame ? model::parse_size(*recipe.frame) : network.frame;
  if (frame.height < input.height || frame.width < input.width) {
    refuse("The frame of {}x{} is smaller than the network's input of {}x{}; set a larger frame.",
           frame.height, frame.width, input.height, input.width);
  }
  return {{input.height, input.width},
          {frame.height, frame.width},
          recipe.fit.value_or(model::Fit::crop),
          recipe.filter.value_or(model::Filter::bilinear)};
}

data::TrainingOptions data_options(const Recipe& recipe, const data::View& view) {
  data::Augmentation augmentation{.crop = recipe.crop,
                                  .shift = recipe.shift.value_or(0),
                                  .flip = recipe.flip.value(),
                                  .colour_noise = static_cast<float>(recipe.colour_noise),
                                  .alternate_flips = recipe.alternate_flips,
                                  .crop_area = static_cast<float>(recipe.crop_area),
                                  .erase = static_cast<float>(recipe.erase),
                                  .mixup = static_cast<float>(recipe.mixup),
                                  .cutmix = static_cast<float>(recipe.cutmix),
                                  .mix_share = static_cast<float>(recipe.mix_share)};
  if (recipe.crop_area > 0) {
    augmentation.min_side = augmentation.max_side = short_side(view.frame);
  } else if (!recipe.scale_jitter.empty()) {
    const auto side = [&](double scale) {
      return static_cast<int>(std::lround(scale * short_side(view.frame)));
    };
    augmentation.min_side = side(recipe.scale_jitter.front());
    augmentation.max_side = side(recipe.scale_jitter.back());
  }
  return {view, augmentation, {recipe.validation_share, recipe.group.value_or("")}};
}

model::Preprocessing preprocessing_for(const Recipe& recipe, const data::View& view,
                                       const data::Statistics& statistics,
                                       const model::Model* source) {
  model::Normalisation normalisation;
  if (source != nullptr) {
    normalisation = source->preprocessing.normalisation;
  } else if (recipe.normalise == Normalise::mean_image) {
    normalisation = {statistics.mean_image, view.frame.height, view.frame.width};
  } else {
    normalisation.mean.assign(statistics.mean.begin(), statistics.mean.end());
    // A channel that never varies must not be divided by 0.
    std::ranges::transform(statistics.deviation, normalisation.scale.begin(),
                           [](float deviation) { return 1 / std::max(deviation, 1.0F); });
  }
  return {view.frame.height, view.frame.width, view.fit, normalisation, view.filter};
}

plan::Options training_options(const Recipe& recipe, int batch) {
  return {.training = true,
          .batch = batch,
          .seed = static_cast<uint64_t>(recipe.seed),
          .momentum = static_cast<float>(recipe.momentum),
          .weight_decay = static_cast<float>(recipe.weight_decay),
          .decay_biases = recipe.decay_biases,
          .optimiser = recipe.optimiser,
          .square_momentum = static_cast<float>(recipe.square_momentum),
          .epsilon = static_cast<float>(recipe.epsilon),
          .label_smoothing = static_cast<float>(recipe.label_smoothing),
          .clip = static_cast<float>(recipe.clip),
          .averaging = static_cast<float>(recipe.averaging),
          .norm_group = recipe.norm_group};
}

}  // namespace rectifier::train
