#include "train/settle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>

#include "base/error.h"

namespace rectifier::train {
namespace {

constexpr const char* small_network = "prelu-tiny";
constexpr const char* photo_network = "alexnet";
constexpr int least_photo_side = 128;
// The sides at which the small network is used.
constexpr int least_small_side = 16;
constexpr int most_small_side = 64;
// Smaller images are mostly digits and letters, which a mirror changes.
constexpr int least_mirrored_side = 32;
// Shifts slow the first epochs down, and pay only once a network could learn its images by heart.
constexpr int least_shifted_epochs = 20;
constexpr double most_rate_growth = 1.5;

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

/// Leaves an epoch some thirty steps.
int suitable_batch(int64_t images) {
  return static_cast<int>(std::bit_floor(std::clamp<uint64_t>(images / 30, 8, 128)));
}

/// In proportion up to the batch that the rate was given for, where the gradient's noise sets the
/// limit. Beyond it the loss's curvature takes over: by the square root, and then not at all.
double rate_for_batch(const Recipe& recipe, int64_t batch) {
  if (recipe.lr_batch == 0) return recipe.lr;
  const double ratio = static_cast<double>(batch) / recipe.lr_batch;
  return recipe.lr * std::min({ratio, std::sqrt(ratio), most_rate_growth});
}

std::string suitable_network(data::Size images) {
  return short_side(images) < least_photo_side ? small_network : photo_network;
}

Recipe with_network(const RecipeRequest& request, data::Size images) {
  const std::optional<std::string> named = load_recipe(request).model;
  const std::string network = named.value_or(suitable_network(images));
  Recipe recipe = load_recipe(request, network);
  recipe.model = is_preset(network) ? network : std::filesystem::absolute(network).string();
  if (!named && network == small_network && !recipe.size) recipe.size = small_input(images);
  return recipe;
}

}  // namespace

DataFacts facts_of(const data::Dataset& dataset, ThreadPool& pool) {
  return {data::typical_size(dataset, pool),
          static_cast<int64_t>(dataset.count(data::Split::train)),
          static_cast<int>(dataset.classes.size())};
}

Recipe settle(const RecipeRequest& request, const DataFacts& facts) {
  Recipe recipe = with_network(request, facts.typical_size);
  const data::View view = view_for(recipe, build_network(recipe, facts.classes));
  recipe.size = size_text(view.input.height, view.input.width);
  recipe.frame = size_text(view.frame.height, view.frame.width);

  recipe.epochs = recipe.epochs.value_or(suitable_epochs(facts.images));
  recipe.batch = recipe.batch.value_or(suitable_batch(facts.images));
  recipe.lr = rate_for_batch(recipe, std::min<int64_t>(*recipe.batch, facts.images));
  recipe.lr_batch = 0;

  recipe.flip = recipe.flip.value_or(short_side(facts.typical_size) >= least_mirrored_side);
  const bool shifts = view.frame == view.input && *recipe.epochs >= least_shifted_epochs;
  recipe.shift = recipe.shift.value_or(shifts ? short_side(view.input) / 12 : 0);
  return recipe;
}

model::Network build_network(const Recipe& recipe, std::optional<int> classes) {
  const std::string& name = recipe.model.value();
  // A preset's own initialisation is its paper's, made for pixels from 0 to 255.
  const std::string automatic = is_preset(name) ? "he" : "network";
  const std::string init = recipe.init == "auto" ? automatic : recipe.init;

  model::Overrides overrides{
      .width = recipe.width, .classes = classes, .rescale_dropout = recipe.rescale_dropout};
  if (recipe.activation != "network") {
    overrides.activation = model::parse_activation(recipe.activation);
  }
  if (init != "network") overrides.init = model::parse_initialisation(init);
  if (recipe.size) overrides.size = model::parse_size(*recipe.size);
  return model::load_network(name, overrides);
}

data::View view_for(const Recipe& recipe, const model::Network& network) {
  const Shape input = network.graph.input_shape();
  const model::Size frame = recipe.frame ? model::parse_size(*recipe.frame) : network.frame;
  if (frame.height < input.height || frame.width < input.width) {
    refuse("The frame of {}x{} is smaller than the network's input of {}x{}; set a larger frame.",
           frame.height, frame.width, input.height, input.width);
  }
  return {{input.height, input.width}, {frame.height, frame.width}, recipe.fit};
}

data::TrainingOptions data_options(const Recipe& recipe, const data::View& view) {
  data::Augmentation augmentation{.crop = recipe.crop,
                                  .shift = recipe.shift.value(),
                                  .flip = recipe.flip.value(),
                                  .colour_noise = static_cast<float>(recipe.colour_noise)};
  if (!recipe.scale_jitter.empty()) {
    const auto side = [&](double scale) {
      return static_cast<int>(std::lround(scale * short_side(view.frame)));
    };
    augmentation.min_side = side(recipe.scale_jitter.front());
    augmentation.max_side = side(recipe.scale_jitter.back());
  }
  return {view, augmentation, {recipe.validation_share, recipe.group.value_or("")}};
}

model::Preprocessing preprocessing_for(const Recipe& recipe, const data::View& view,
                                       const data::Statistics& statistics) {
  model::Normalisation normalisation;
  if (recipe.normalise == Normalise::mean_image) {
    normalisation = {statistics.mean_image, view.frame.height, view.frame.width};
  } else {
    normalisation.mean.assign(statistics.mean.begin(), statistics.mean.end());
    // A channel that never varies must not be divided by 0.
    std::ranges::transform(statistics.deviation, normalisation.scale.begin(),
                           [](float deviation) { return 1 / std::max(deviation, 1.0F); });
  }
  return {view.frame.height, view.frame.width, view.fit, normalisation};
}

plan::Options training_options(const Recipe& recipe, int batch) {
  return {.training = true,
          .batch = batch,
          .seed = static_cast<uint64_t>(recipe.seed),
          .momentum = static_cast<float>(recipe.momentum),
          .weight_decay = static_cast<float>(recipe.weight_decay),
          .decay_biases = recipe.decay_biases};
}

}  // namespace rectifier::train
