#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/observer.h"

namespace rectifier {

struct IndexOptions {
  /// A model file, a run folder for its best model, or an index for the model that it holds.
  std::filesystem::path model;
  std::filesystem::path folder;  ///< of images, at any depth
  std::filesystem::path out;     ///< the index, which is brought up to date if it exists
  std::optional<int> bits;       ///< 28 to 1024; by default what the index has, or else 256
  bool rebuild = false;          ///< replace the index, whatever its model and its images
  bool strict = false;           ///< refuse at the first unreadable file
  Compute compute;
};

struct IndexResult {
  std::filesystem::path index;
  int64_t images = 0;
  int64_t added = 0;    ///< under names that the index did not have
  int64_t changed = 0;  ///< under the same name, with other bytes
  int64_t removed = 0;
  int64_t embedded = 0;  ///< the images that went through the model
  int64_t features = 0;  ///< of an image
  int bits = 0;
  bool trained = false;  ///< whether the codes were learned anew
  int64_t shortlist = 0;
  /// The share of the 10 nearest neighbours that the shortlist holds, for images that the codes
  /// were not trained on.
  double recall = 1;
  std::vector<SkippedFile> skipped;
};

/// Makes `out` an index of the images that are in the folder now. Only files whose bytes it has not
/// seen go through the model. It is replaced atomically, and holds a copy of the model. Refuses an
/// index of another model, and never replaces a file that is not an index.
IndexResult index_images(const IndexOptions& options, Observer& observer);

struct SearchOptions {
  std::filesystem::path index;
  std::vector<std::filesystem::path> images;  ///< the queries: files, or folders at any depth
  std::optional<int> top;                     ///< matches a query: 10 by default, and at most all
  bool exact = false;                         ///< compare every image's features
  /// How many of the nearest codes are re-ranked; by default what the index was measured to need.
  std::optional<int> shortlist;
  std::optional<std::filesystem::path> report;  ///< also write a page of thumbnails
  bool strict = false;                          ///< refuse at the first unreadable query
  Compute compute;
};

struct Match {
  std::string path;
  float distance = 0;  ///< Euclidean, in the model's last hidden layer
};

struct Matches {
  std::string path;            ///< of the query
  std::vector<Match> matches;  ///< the nearest first
};

struct SearchSummary {
  int64_t queries = 0;
  std::vector<SkippedFile> skipped;
};

/// Finds the indexed images that are most like each query, and hands them to `receive`, in the
/// order given. It goes on past an unreadable query, with a warning.
SearchSummary search_index(const SearchOptions& options,
                           const std::function<void(const Matches&)>& receive, Observer& observer);

}  // namespace rectifier
