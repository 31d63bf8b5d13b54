#include "api/report_pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iterator>

#include "api/probe.h"
#include "data/bytes.h"
#include "data/thumbnail.h"

namespace rectifier::api {
namespace {

using evaluate::ImageOutcome;

constexpr int example_side = 224;
constexpr size_t examples_shown = 6;
constexpr size_t mistakes_shown = 12;

constexpr int neighbour_side = 160;
constexpr size_t queries_shown = 5;
constexpr size_t neighbours_shown = 6;
constexpr size_t most_candidates = 10'000;
constexpr size_t most_feature_values = size_t{1} << 23;
constexpr uint64_t most_candidate_bytes = 200'000'000;  // of files to decode
constexpr size_t least_candidates = 50;
// Multiply-adds that the CPU does before a GPU, even a chosen one, has tuned a new plan.
constexpr int64_t most_cpu_work = 500'000'000'000;

constexpr int most_filters = 256;
constexpr int64_t most_filter_values = 1 << 19;
// A filter that is weaker than this share of the strongest is drawn pale, not as loud noise.
constexpr float least_full_contrast = 0.25F;

/// A list of labels may hold absolute paths, which say too much of the machine.
ShownImage shown(const data::Dataset& dataset, size_t item) {
  const std::filesystem::path path(dataset.items[item].name);
  return {&dataset, item,
          (path.is_absolute() ? path.parent_path().filename() / path.filename() : path).string()};
}

std::vector<report::Example> examples_of(const std::vector<ImageOutcome>& outcomes,
                                         const data::Dataset& dataset, ThreadPool& pool) {
  std::vector<ShownImage> images;
  for (const ImageOutcome& outcome : outcomes) images.push_back(shown(dataset, outcome.item));
  std::vector<report::Example> examples;
  for (report::Picture& picture : thumbnails(images, example_side, pool)) {
    const ImageOutcome& outcome = outcomes[examples.size()];
    examples.push_back({std::move(picture), outcome.label});
    for (const auto [label, probability] : outcome.best) {
      if (label >= 0) examples.back().guesses.push_back({label, probability});
    }
  }
  return examples;
}

/// Scored images in a random order, as many as time and memory allow.
data::Dataset candidates(const Inference& inference, std::span<const ImageOutcome> outcomes,
                         size_t most) {
  const data::Dataset& all = inference.dataset;
  const size_t fitting = most_feature_values / inference.model.graph.features();
  const size_t count = std::max(std::min({most, most_candidates, fitting}), least_candidates);
  data::Dataset some{.path = all.path, .classes = all.classes, .storage = all.storage};
  uint64_t bytes = 0;
  for (const uint32_t index : draw_indices(outcomes.size(), count, 1)) {
    if (bytes > most_candidate_bytes && some.items.size() >= least_candidates) break;
    bytes += some.items.emplace_back(all.items[outcomes[index].item]).location.size;
  }
  return some;
}

/// The last hidden layer of some items.
struct Features {
  size_t length = 0;
  std::vector<uint32_t> items;
  std::vector<float> values;  ///< items x length

  double distance(size_t one, size_t other) const {
    double sum = 0;
    for (size_t i = 0; i < length; ++i) {
      const double step = values[one * length + i] - values[other * length + i];
      sum += step * step;
    }
    return std::sqrt(sum);
  }
};

report::Query neighbours_of(size_t row, const Features& features, const data::Dataset& dataset,
                            ThreadPool& pool) {
  std::vector<ShownImage> images;
  std::vector<std::pair<double, uint32_t>> ranking;
  for (size_t other = 0; other < features.items.size(); ++other) {
    if (other != row) ranking.emplace_back(features.distance(row, other), features.items[other]);
  }
  std::ranges::sort(ranking);
  ranking.resize(std::min(ranking.size(), neighbours_shown));
  for (const auto& [distance, item] : ranking) images.push_back(shown(dataset, item));
  images.push_back(shown(dataset, features.items[row]));

  const std::vector<report::Picture> pictures = thumbnails(images, neighbour_side, pool);
  const int own_label = dataset.items[features.items[row]].label;
  report::Query query{pictures.back(), dataset.classes[own_label]};
  for (size_t i = 0; i < ranking.size(); ++i) {
    const auto [distance, item] = ranking[i];
    const int label = dataset.items[item].label;
    query.matches.push_back({pictures[i], dataset.classes[label], distance, label != own_label});
  }
  return query;
}

float strength(std::span<const float> weights) {
  float most = 0;
  for (const float weight : weights) most = std::max(most, std::abs(weight));
  return most;
}

/// `weights` is 3 x side x side. Zero is grey, and `full` is the brightest.
std::string filter_png(std::span<const float> weights, int side, float full) {
  data::Image image{{side, side}, std::vector<uint8_t>(weights.size())};
  const size_t pixels = weights.size() / 3;
  for (size_t i = 0; i < weights.size(); ++i) {
    const float share = full > 0 ? weights[i] / full : 0;
    image.pixels[i % pixels * 3 + i / pixels] = std::lround(127.5F + 127.5F * share);
  }
  return data::encode_png(image);
}

/// `weights` is filters x 3 x pixels. Each colour becomes the sum of the three.
model::Values without_colour(std::span<const float> weights, size_t pixels) {
  std::vector<float> sums(weights.size());
  for (size_t i = 0; i < sums.size(); ++i) {
    const size_t red = i - i % (3 * pixels) + i % pixels;
    sums[i] = weights[red] + weights[red + pixels] + weights[red + 2 * pixels];
  }
  return model::Values::own(std::move(sums));
}

/// The groups that the next convolution splits the first one's channels into. Beyond a few, they
/// are no towers.
int towers_of(const model::Graph& graph, int channels) {
  for (const model::Node& node : std::span(graph.nodes).subspan(2)) {
    if (const auto* next = std::get_if<model::Convolution>(&node.layer)) {
      return next->groups <= 4 && channels % next->groups == 0 ? next->groups : 1;
    }
  }
  return 1;
}

}  // namespace

std::vector<report::Picture> thumbnails(std::span<const ShownImage> images, int side,
                                        ThreadPool& pool) {
  std::vector<report::Picture> pictures(images.size());
  pool.parallel_for(std::ssize(images), [&](int64_t i, int /*worker*/) {
    const ShownImage& image = images[i];
    try {
      pictures[i] = {image.dataset ? data::thumbnail(*image.dataset, image.item, side) : "",
                     image.name};
    } catch (const data::Unreadable&) {
      pictures[i] = {"", image.name};
    }
  });
  return pictures;
}

void add_examples(report::Report& page, const data::Dataset& dataset,
                  std::span<const ImageOutcome> outcomes, ThreadPool& pool) {
  std::vector<ImageOutcome> chosen;
  for (const uint32_t index : draw_indices(outcomes.size(), examples_shown, 0)) {
    chosen.push_back(outcomes[index]);
  }
  page.examples = examples_of(chosen, dataset, pool);

  chosen.clear();
  std::ranges::remove_copy_if(outcomes, std::back_inserter(chosen), &ImageOutcome::correct);
  // Many probabilities round to 1, and then the true class's own tells them apart.
  std::ranges::stable_sort(chosen, {}, [](const ImageOutcome& outcome) {
    return std::pair(-outcome.best[0].probability, outcome.label_probability);
  });
  chosen.resize(std::min(chosen.size(), mistakes_shown));
  page.mistakes = examples_of(chosen, dataset, pool);
}

void add_neighbours(report::Report& page, const Inference& inference,
                    std::span<const ImageOutcome> outcomes, size_t most, ThreadPool& pool,
                    Observer& observer) {
  if (outcomes.size() <= neighbours_shown) return;
  const data::Dataset some = candidates(inference, outcomes, most);
  Features features{.length = static_cast<size_t>(inference.model.graph.features())};
  features.values.reserve(some.items.size() * features.length);
  Compute compute = inference.compute;
  if (std::ssize(some.items) < most_cpu_work / inference.model.graph.multiply_adds()) {
    compute.device = "cpu";
  }
  infer({.task = inference.task,
         .model = inference.model,
         .dataset = some,
         .compute = compute,
         .features = true},
        pool, observer, [&](const evaluate::Results& results) {
          std::ranges::copy(results.items, std::back_inserter(features.items));
          features.values.insert(features.values.end(), results.features.begin(),
                                 results.features.end());
        });
  page.neighbourhood = std::ssize(features.items);
  for (size_t row = 0; row < std::min(features.items.size(), queries_shown); ++row) {
    page.neighbours.push_back(neighbours_of(row, features, some, pool));
  }
}

report::Filters first_filters(const model::Model& model, bool grey) {
  const model::Node& node = model.graph.nodes[1];
  const auto* layer = std::get_if<model::Convolution>(&node.layer);
  if (layer == nullptr || layer->groups != 1) return {};
  const int64_t length = int64_t{3} * layer->kernel * layer->kernel;
  model::Values weights = model.weights(node.parameters.front());
  if (grey) weights = without_colour(weights.numbers, length / 3);
  const int towers = towers_of(model.graph, layer->channels);
  const int in_tower = layer->channels / towers;
  const auto shown_in_tower = static_cast<int>(std::clamp<int64_t>(
      std::min<int64_t>(most_filters, most_filter_values / length) / towers, 1, in_tower));
  const float least_full = least_full_contrast * strength(weights.numbers);

  report::Filters filters{layer->channels, std::vector<std::vector<report::Picture>>(towers)};
  for (int tower = 0; tower < towers; ++tower) {
    for (int index = tower * in_tower; index < tower * in_tower + shown_in_tower; ++index) {
      const auto filter = weights.numbers.subspan(index * length, length);
      filters.towers[tower].push_back(
          {filter_png(filter, layer->kernel, std::max(strength(filter), least_full)),
           fmt::format("filter {}", index)});
    }
  }
  return filters;
}

}  // namespace rectifier::api
