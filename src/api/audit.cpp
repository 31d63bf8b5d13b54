#include "api/audit.h"

#include "api/image_features.h"
#include "api/job.h"
#include "data/file_names.h"
#include "search/audit.h"
#include "search/neighbourhoods.h"
#include "search/sketch.h"

namespace rectifier::api {
namespace {

search::Matrix sketches_of(const data::Dataset& dataset, const std::vector<uint32_t>& items,
                           ThreadPool& pool, Observer& observer) {
  search::Matrix sketches{std::ssize(items), search::sketch_width};
  for_each_file("Comparing pixels", sketches.rows, pool, observer,
                [&](int64_t row) { search::sketch(dataset, items[row], sketches[row]); });
  return sketches;
}

}  // namespace

FeatureCheck audit(const model::Model& model, const data::Dataset& dataset, const Compute& compute,
                   ThreadPool& pool, Observer& observer) {
  data::Dataset used = dataset;
  std::erase_if(used.items,
                [](const data::Item& item) { return item.split == data::Split::unused; });
  const ImageFeatures features =
      image_features({"Embedding", model, used, compute}, {}, cache_folder(), pool, observer);
  const std::vector<search::Keys> graph = search::neighbour_graph(
      features.view(), search::audit_neighbours, pool, [&] { stop_if_requested(observer); });

  std::vector<int> sides;
  std::vector<int> labels;
  for (const uint32_t item : features.items) {
    sides.push_back(static_cast<int>(used.items[item].split));
    labels.push_back(used.items[item].label);
  }
  const auto describe = [&](uint32_t row) {
    const uint32_t item = features.items[row];
    return LabelledImage{used.path_of(item), std::string(data::name_of(used.items[item].split)),
                         used.classes[labels[row]]};
  };
  const search::Matrix sketches = sketches_of(used, features.items, pool, observer);
  FeatureCheck check;
  for (const search::NearPair& pair : search::near_duplicates(graph, sketches, sides)) {
    check.near_duplicates.push_back(
        {describe(pair.first), describe(pair.second), pair.distance, pair.ratio});
  }
  for (const search::Outvoted& votes : search::outvoted_labels(graph, labels)) {
    check.suspect_labels.push_back({describe(votes.row), used.classes[votes.suggested],
                                    votes.neighbours, votes.for_suggested, votes.for_own});
  }
  return check;
}

}  // namespace rectifier::api
