#include "api/image_features.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "api/job.h"
#include "base/error.h"
#include "data/storage.h"
#include "train/clock.h"

namespace rectifier::api {
namespace {

/// The bytes that some items have in common, and what became of them.
struct Source {
  uint32_t item = 0;  ///< the first
  uint64_t content = 0;
  const float* row = nullptr;
  int64_t index_row = -1;
  std::string problem;
};

std::vector<uint64_t> contents_of(const data::Dataset& dataset, const Known& known,
                                  ThreadPool& pool, Observer& observer) {
  std::vector<uint64_t> contents(dataset.items.size());
  for_each_file("Reading files", std::ssize(contents), pool, observer, [&](int64_t item) {
    const int64_t row = known.rows.empty() ? -1 : known.rows[item];
    contents[item] = row >= 0 ? known.index->entry(row).content : content_of(dataset, item);
  });
  return contents;
}

/// Fills `sources`, and gives each item's place in it.
std::vector<uint32_t> find_sources(const std::vector<uint64_t>& contents,
                                   const search::IndexFile* index, std::vector<Source>& sources) {
  std::unordered_map<uint64_t, uint32_t> by_content(contents.size());
  std::vector<uint32_t> places;
  for (uint32_t item = 0; item < contents.size(); ++item) {
    const auto next = static_cast<uint32_t>(sources.size());
    places.push_back(by_content.emplace(contents[item], next).first->second);
    if (places.back() == next) sources.push_back({item, contents[item]});
  }
  for (int64_t row = 0; index != nullptr && row < index->count(); ++row) {
    const auto found = by_content.find(index->entry(row).content);
    if (found == by_content.end()) continue;
    sources[found->second].row = index->collection().features[row];
    sources[found->second].index_row = row;
  }
  return places;
}

void embed_sources(const Inference& inference, const std::vector<Source*>& wanted,
                   search::FeatureStore& store, ThreadPool& pool, Observer& observer) {
  data::Dataset some{.path = inference.dataset.path, .storage = inference.dataset.storage};
  for (const Source* source : wanted) some.items.push_back(inference.dataset.items[source->item]);
  std::vector<data::Skipped> skipped;
  infer({.task = inference.task,
         .model = inference.model,
         .dataset = some,
         .compute = inference.compute,
         .strict = inference.strict,
         .features = true},
        pool, observer, [&](const evaluate::Results& results) {
          for (size_t i = 0; i < results.items.size(); ++i) {
            wanted[results.items[i]]->row = store.add(results.features_of(i));
          }
          std::ranges::copy(results.skipped, std::back_inserter(skipped));
        });
  size_t next = 0;
  for (Source* source : wanted) {
    if (source->row == nullptr) source->problem = skipped.at(next++).reason;
  }
}

}  // namespace

uint64_t content_of(const data::Dataset& dataset, size_t index) {
  const data::Item& item = dataset.items[index];
  std::vector<uint8_t> buffer;
  try {
    return data::hash_bytes(dataset.storage->read(item.location, buffer), item.location.height);
  } catch (const data::Unreadable&) {
    // It is like no other file, and inference will name it with the reason.
    return data::hash_bytes(data::bytes_of(item.name), item.location.stamp);
  }
}

void for_each_file(const std::string& task, int64_t count, ThreadPool& pool, Observer& observer,
                   FunctionRef<void(int64_t)> body) {
  constexpr int64_t between_reports = 512;
  train::Ticker ticker;
  for (int64_t first = 0; first < count; first += between_reports) {
    const int64_t end = std::min(first + between_reports, count);
    pool.parallel_for(end - first, [&](int64_t i, int) { body(first + i); });
    if (count > between_reports && (ticker.due() || end == count)) {
      observer.progress({task, end, count});
    }
    stop_if_requested(observer);
  }
}

model::Model model_in(const search::IndexFile& index, const std::filesystem::path& name) {
  model::Model model = model::load_model(
      model::SafetensorsFile(index.model(), index.owner(), "The model in " + name.string()));
  if (model.graph.features() != index.collection().features.width()) {
    refuse("{} is damaged (its model does not fit its features); make it anew.", name.string());
  }
  return model;
}

ImageFeatures image_features(const Inference& inference, const Known& known,
                             const std::filesystem::path& scratch, ThreadPool& pool,
                             Observer& observer) {
  const data::Dataset& dataset = inference.dataset;
  std::vector<Source> sources;
  const std::vector<uint32_t> places =
      find_sources(contents_of(dataset, known, pool, observer), known.index, sources);
  std::vector<Source*> wanted;
  for (Source& source : sources) {
    if (source.row == nullptr) wanted.push_back(&source);
  }

  ImageFeatures result{.width = inference.model.graph.features()};
  result.store = std::make_unique<search::FeatureStore>(wanted.size(), result.width, scratch);
  if (!wanted.empty()) {
    embed_sources(inference, wanted, *result.store, pool, observer);
  } else if (inference.compute.device || inference.compute.precision) {
    open_backend(inference.compute, pool, observer);  // A wrong name is refused all the same.
  }
  result.embedded = std::ranges::count_if(wanted, &Source::row);

  for (uint32_t item = 0; item < places.size(); ++item) {
    const Source& source = sources[places[item]];
    if (source.row == nullptr) {
      result.skipped.push_back({dataset.path_of(item), source.problem});
      continue;
    }
    result.items.push_back(item);
    result.contents.push_back(source.content);
    result.rows.push_back(source.row);
    result.index_rows.push_back(source.index_row);
  }
  return result;
}

}  // namespace rectifier::api
