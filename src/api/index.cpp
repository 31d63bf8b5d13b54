#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "api/image_features.h"
#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "rectifier/search.h"
#include "search/index_lock.h"
#include "search/indexing.h"
#include "train/clock.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

constexpr int default_bits = 256;

/// A model with the bytes that it was read from, which stay as they are if its run saves again.
struct MappedModel {
  std::span<const std::byte> bytes;
  model::Model model;
};

MappedModel map_model(const fs::path& name) {
  const fs::path path = api::model_file(name);
  if (search::is_index(path)) {
    const search::IndexFile index(path);
    return {index.model(), api::model_in(index, path)};
  }
  const auto file = std::make_shared<const MappedFile>(path);
  return {file->bytes(), model::load_model(model::SafetensorsFile(file->bytes(), file, path))};
}

void check_options(const IndexOptions& options) {
  if (options.bits && (*options.bits < search::least_bits || *options.bits > search::most_bits)) {
    refuse("--bits cannot be {}; give a number from {} to {}.", *options.bits, search::least_bits,
           search::most_bits);
  }
  if (!fs::is_directory(options.folder)) {
    refuse("{} is not a folder; give the folder that holds the images.", options.folder.string());
  }
  if (!options.out.has_filename()) {
    refuse("--out is '{}', and an index is one file; give a file's name.", options.out.string());
  }
}

void require_index_or_nothing(const fs::path& out) {
  if (fs::exists(fs::symlink_status(out)) && !search::is_index(out)) {
    refuse("--out would replace {}, which is not an index; give another name.", out.string());
  }
}

std::optional<search::IndexFile> index_to_update(const IndexOptions& options,
                                                 const MappedModel& model) {
  if (options.rebuild || !fs::exists(options.out)) return std::nullopt;
  search::IndexFile index(options.out);
  if (index.model().size() != model.bytes.size() ||
      std::memcmp(index.model().data(), model.bytes.data(), model.bytes.size()) != 0) {
    refuse(
        "{0} was made with another model than {1} is now; add --rebuild to embed every image "
        "again, or give {0} as the model to keep the one that it holds.",
        options.out.string(), options.model.string());
  }
  index.verify_features();
  return index;
}

/// A folder's images, set against the index that there was.
class Listing {
 public:
  Listing(const fs::path& folder, const search::IndexFile* before, ThreadPool& pool,
          Observer& observer)
      : images_(data::list_images({folder}, pool, [&] { api::stop_if_requested(observer); })),
        prefix_((folder / "").native().size()),
        named_(images_.items.size(), -1),
        untouched_(named_) {
    if (before == nullptr) return;
    std::unordered_map<std::string_view, int64_t> rows(before->count());
    for (int64_t row = 0; row < before->count(); ++row) rows.emplace(before->entry(row).name, row);
    for (size_t item = 0; item < named_.size(); ++item) {
      const auto found = rows.find(name(item));
      if (found == rows.end()) continue;
      named_[item] = found->second;
      if (before->entry(found->second).stamp == stamp(item)) untouched_[item] = found->second;
    }
  }

  const data::Dataset& images() const { return images_; }
  std::string_view name(size_t item) const {
    return std::string_view(images_.items[item].name).substr(prefix_);
  }
  uint64_t stamp(size_t item) const { return images_.items[item].location.stamp; }
  /// The row of the same name, or -1.
  int64_t row_named(size_t item) const { return named_[item]; }
  /// For each item the same, if the file has not been touched since.
  const std::vector<int64_t>& untouched() const { return untouched_; }

 private:
  data::Dataset images_;
  size_t prefix_;
  std::vector<int64_t> named_;
  std::vector<int64_t> untouched_;
};

/// Whether most of the index's files are there under their names, by the bytes of a few.
bool is_copy_of(const search::IndexFile& before, const Listing& listing) {
  constexpr int64_t most_read = 64;
  const data::Dataset& images = listing.images();
  const int64_t step = divide_up(before.count(), most_read);
  int64_t same = 0;
  for (size_t item = 0; item < images.items.size(); ++item) {
    const int64_t row = listing.row_named(item);
    if (row < 0 || row % step != 0) continue;
    same += api::content_of(images, item) == before.entry(row).content ? 1 : 0;
  }
  return 2 * same > divide_up(before.count(), step);
}

/// An index mirrors one folder, so one who meant to add a second would lose the first. A folder
/// that has moved, a copy of it, and a folder above it are welcome.
void require_same_collection(const IndexOptions& options, const search::IndexFile& before,
                             const Listing& listing) {
  const auto old = before.locate_folder();
  if (!old) return;
  const fs::path way_down = fs::canonical(*old).lexically_relative(fs::canonical(options.folder));
  if (*way_down.begin() != ".." || is_copy_of(before, listing)) return;
  refuse(
      "{} is an index of {}, whose images it would lose; index a folder that holds both, give "
      "another --out, or add --rebuild to replace it.",
      options.out.string(), old->string());
}

IndexResult count_changes(const search::IndexFile* before, const Listing& listing,
                          const api::ImageFeatures& features) {
  IndexResult result{.images = std::ssize(features.items),
                     .embedded = features.embedded,
                     .features = features.width,
                     .skipped = api::skipped_files(features.skipped)};
  for (size_t i = 0; i < features.items.size(); ++i) {
    const int64_t row = listing.row_named(features.items[i]);
    if (row < 0) ++result.added;
    if (row >= 0 && before->entry(row).content != features.contents[i]) ++result.changed;
  }
  if (before != nullptr) result.removed = before->count() + result.added - result.images;
  return result;
}

}  // namespace

IndexResult index_images(const IndexOptions& options, Observer& observer) {
  check_options(options);
  const MappedModel model = map_model(options.model);
  require_index_or_nothing(options.out);
  const fs::path out = fs::weakly_canonical(fs::absolute(options.out));  // A link stays a link.
  const search::IndexLock lock(out);
  const std::optional<search::IndexFile> opened = index_to_update(options, model);
  const search::IndexFile* before = opened ? &*opened : nullptr;

  ThreadPool pool(api::thread_count(options.compute.threads));
  const Listing listing(options.folder, before, pool, observer);
  if (before != nullptr) require_same_collection(options, *before, listing);
  const api::ImageFeatures features = api::image_features(
      {"Embedding", model.model, listing.images(), options.compute, options.strict},
      {before, listing.untouched()}, out.parent_path(), pool, observer);
  api::warn_of_skipped(features.skipped, observer);
  if (features.items.empty()) {
    refuse("No image in {} can be read; repair or replace them.", options.folder.string());
  }

  IndexResult result = count_changes(before, listing, features);
  result.index = options.out;
  result.bits = options.bits.value_or(before != nullptr ? before->bits() : default_bits);
  std::vector<search::Entry> entries;
  for (size_t i = 0; i < features.items.size(); ++i) {
    const uint32_t item = features.items[i];
    entries.push_back({listing.name(item), listing.stamp(item), features.contents[i]});
  }
  train::Ticker ticker;
  const auto progress = [&](int64_t done, int64_t total) {
    if (ticker.due() || done == total) observer.progress({"Learning codes", done, total});
    api::stop_if_requested(observer);
  };
  require_index_or_nothing(out);  // Embedding may have taken hours.
  const search::Indexed indexed =
      search::make_index(out,
                         {search::describe_folder(options.folder, out), model.bytes, entries,
                          features.view(), before, features.index_rows},
                         result.bits, pool, progress);
  result.trained = indexed.trained;
  result.shortlist = indexed.shortlist.length;
  result.recall = indexed.shortlist.recall;
  return result;
}

}  // namespace rectifier
