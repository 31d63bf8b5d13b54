#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "data/dataset.h"
#include "data/loader.h"
#include "data/sharing.h"
#include "data/view.h"

namespace rectifier::data {

/// Told, on the calling thread and several times a second, how many images have been read. It is
/// not called when the cache has them all, and may start again from 0 for the validation images.
/// To stop, throw from it: nothing is left half-written.
using Progress = std::function<void(int64_t done, int64_t total)>;

struct SplitOptions {
  /// The share that is held out where the data have no validation split.
  double validation_share = 0.1;
  /// A regular expression. Images in whose names it finds the same text (its first group, if it
  /// has one) stay on one side. Refused where it would do nothing.
  std::string group;
  /// A split.csv to follow instead.
  std::filesystem::path file;
  /// `file` is that of the run being resumed: refuse, with the reason and a file's name, if an
  /// image was added, removed, changed or relabelled since. `group` is then ignored.
  bool resuming = false;
};

struct TrainingOptions {
  View view;
  Augmentation augmentation;
  SplitOptions split;
  /// Refuse if any image is skipped.
  bool strict = false;
  /// For `check`: also read the test split, cache no pixels, and put the reason why training
  /// could not go ahead in Findings::obstacle instead of refusing. No batches can be drawn.
  bool check_only = false;

  /// If set, all of these read the data together, and each caches the lanes of its `share` alone.
  /// A data set of a few batches is not shared out.
  const cluster::Ranks* ranks = nullptr;
  Share share;
};

/// Images that show the same picture.
struct Duplicate {
  std::vector<std::string> paths;
  bool across_splits = false;
  bool across_labels = false;
};

/// The usable images of a class.
struct ClassCount {
  int64_t train = 0;
  int64_t validation = 0;
  int64_t test = 0;
};

struct Findings {
  std::vector<Skipped> skipped;
  /// Only those in several splits or under several labels.
  std::vector<Duplicate> duplicates;
  /// By label.
  std::vector<ClassCount> counts;
  /// The largest class's training images over the smallest's.
  double imbalance = 1;
  /// Sentences for the user: the Dataset's, how the split was made, a summary of the skipped files
  /// and the duplicates, what the cache could not hold. Imbalance is left to the caller.
  std::vector<std::string> notes;
  /// Empty if training can go ahead.
  std::string obstacle;
};

/// Which samples an epoch has.
struct Epoch {
  uint64_t seed = 0;
  int number = 0;
  int batch_size = 128;
  /// Where a resumed run goes on.
  int64_t first_batch = 0;
  /// Draws each class equally often, by repeating the images of small ones. The epoch is as long.
  bool balanced = false;
  /// Each slot of the batch draws from its lane, unless the epoch is balanced or of few batches.
  bool in_lanes = true;
  Share share;  ///< the samples that get pixels
};

/// A data set that has been read once, checked, split and cached.
class TrainingData {
 public:
  /// Refuses if over a tenth of the images or a whole class cannot be read.
  TrainingData(Dataset dataset, const TrainingOptions& options, ThreadPool& pool,
               const Progress& progress = {});
  TrainingData(TrainingData&&) noexcept;
  TrainingData& operator=(TrainingData&&) noexcept;
  ~TrainingData();

  /// With the final splits; unreadable items are `unused`.
  const Dataset& dataset() const;
  const Findings& findings() const;
  const Statistics& statistics() const;
  int64_t training_images() const;
  /// 0 only where no class has two different images.
  int64_t validation_images() const;

  /// For Backend::expect_images: a bound on the samples' keys, and the bytes behind them.
  int64_t cached_keys() const;
  size_t cached_bytes() const;

  /// Writes split.csv: each image's path, class, side and a hash of its content. The hashes are the
  /// fingerprint that a resume checks.
  void save_split(const std::filesystem::path& path) const;

  /// Every training image once, shuffled and augmented. The last batch may be short.
  Loader training_batches(const Epoch& epoch) const;
  /// The centre views of that epoch's first `images`.
  Loader plain_batches(const Epoch& epoch, int64_t images) const;
  /// The centre view of every validation image: the pixels that evaluation takes. They come in
  /// order, or in lanes for a rank that has a share.
  Loader validation_batches(int batch_size, const Share& share = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rectifier::data
