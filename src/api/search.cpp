#include "rectifier/search.h"

#include <algorithm>
#include <cmath>

#include "api/image_features.h"
#include "api/job.h"
#include "api/report.h"
#include "base/error.h"
#include "data/file_names.h"

namespace rectifier {
namespace {

namespace fs = std::filesystem;

constexpr int64_t most_queries_at_once = 1024;
constexpr int64_t most_matches_at_once = 1 << 20;

search::IndexFile open_index(const fs::path& path) {
  if (fs::is_directory(path)) {
    refuse("{} is a folder; give the file that 'rectifier index' wrote, and then the images.",
           path.string());
  }
  return search::IndexFile(path);
}

/// Exact search is a shortlist of everything.
int64_t shortlist_for(const SearchOptions& options, const search::IndexFile& index, int64_t top) {
  if (options.exact && options.shortlist) {
    refuse("--shortlist would do nothing with --exact; leave one of them out.");
  }
  if (options.exact) return index.count();
  if (!options.shortlist) {
    return index.shortlist().length * std::max<int64_t>(top, search::usual_top) / search::usual_top;
  }
  if (*options.shortlist < top) {
    refuse("--shortlist cannot be {}, which is fewer than the {} matches wanted; give more.",
           *options.shortlist, top);
  }
  return *options.shortlist;
}

/// Turns rows of the index into paths that hold from the working folder.
class Namer {
 public:
  explicit Namer(const search::IndexFile& index)
      : index_(index), folder_(index.locate_folder().value_or(index.folder().absolute)) {}

  Match match(uint64_t key) {
    const fs::path path = folder_ / index_.entry(search::row_of(key)).name;
    std::error_code ignored;
    if (missing_.empty() && !fs::exists(path, ignored)) missing_ = path;
    return {path, std::sqrt(search::distance_of(key))};
  }

  /// The first match that is no longer there; empty if all are.
  const std::string& missing() const { return missing_; }

 private:
  const search::IndexFile& index_;
  fs::path folder_;
  std::string missing_;
};

void write_page(const fs::path& file, const std::vector<Matches>& shown, const std::string& summary,
                int64_t queries, ThreadPool& pool, Observer& observer) {
  std::vector<fs::path> paths;
  for (const Matches& result : shown) {
    paths.emplace_back(result.path);
    for (const Match& match : result.matches) paths.emplace_back(match.path);
  }
  // A name that has since become a folder's would stand for several items.
  for (fs::path& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) path.clear();
  }
  const data::Dataset images = data::list_images(paths, pool);
  api::SearchReport report{file, "Similar images", summary, {}, static_cast<size_t>(queries)};
  size_t item = 0;
  const auto show = [&](const fs::path& path, double distance) {
    // A page is for passing on, so it does not say where the files are kept.
    return api::ShownImage{&images, item++, path.parent_path().filename() / path.filename(),
                           distance};
  };
  for (const Matches& result : shown) {
    api::SearchResult& row = report.results.emplace_back(show(result.path, 0));
    for (const Match& match : result.matches)
      row.matches.push_back(show(match.path, match.distance));
  }
  api::write_search_report(report, pool, observer);
}

}  // namespace

SearchSummary search_index(const SearchOptions& options,
                           const std::function<void(const Matches&)>& receive, Observer& observer) {
  const search::IndexFile index = open_index(options.index);
  const int64_t top = std::min<int64_t>(
      index.count(), api::count_option(options.top, "--top", data::max_files, search::usual_top));
  const int64_t shortlist = shortlist_for(options, index, top);
  if (options.report) {
    api::require_replaceable(*options.report, "--report", ".html");
    const AtomicFile trial(*options.report);
  }
  const model::Model model = api::model_in(index, options.index);

  ThreadPool pool(api::thread_count(options.compute.threads));
  const data::Dataset images =
      data::list_images(options.images, pool, [&] { api::stop_if_requested(observer); });
  for (const std::string& note : images.notes) observer.warning(note);
  const api::ImageFeatures queries =
      api::image_features({"Embedding", model, images, options.compute, options.strict}, {&index},
                          cache_folder(), pool, observer);
  api::warn_of_skipped(queries.skipped, observer);

  const int64_t count = std::ssize(queries.items);
  // A few shortlists touch a small part of the features, and reading ahead would bring the rest.
  index.expect_scattered_reads(count * shortlist < index.count() / 4);
  Namer namer(index);
  std::vector<Matches> shown;
  const int64_t together = std::clamp<int64_t>(most_matches_at_once / top, 1, most_queries_at_once);
  for (int64_t first = 0; first < count; first += together) {
    const search::Features some = queries.view().part(first, std::min(together, count - first));
    const std::vector<search::Keys> found =
        search::nearest_by_codes(index.collection(), some, top, shortlist, pool);
    for (size_t i = 0; i < found.size(); ++i) {
      Matches result{images.path_of(queries.items[first + i])};
      for (const uint64_t key : found[i]) result.matches.push_back(namer.match(key));
      receive(result);
      if (options.report && shown.size() < api::SearchReport::most_queries) shown.push_back(result);
    }
    api::stop_if_requested(observer);
  }
  if (!namer.missing().empty()) {
    observer.warning(fmt::format("The match {} is no longer there; 'rectifier index' updates {}.",
                                 namer.missing(), options.index.string()));
  }
  if (!shown.empty()) {
    const std::string summary = fmt::format(
        "The nearest of the {} in {}, by Euclidean distance in the last hidden layer of {}.",
        data::counted(index.count(), "image"), options.index.filename().string(), model.graph.name);
    write_page(*options.report, shown, summary, count, pool, observer);
  }
  return {count, api::skipped_files(queries.skipped)};
}

}  // namespace rectifier
