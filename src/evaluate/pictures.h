#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <future>
#include <vector>

#include "base/thread_pool.h"
#include "data/dataset.h"
#include "data/framing.h"
#include "evaluate/share.h"

namespace rectifier::evaluate {

/// One of the sizes at which each picture is wanted.
struct Resize {
  data::Size frame;
  model::Fit fit = model::Fit::crop;
  model::Filter filter = model::Filter::bilinear;
  /// Keep what lies beyond the frame too, up to largest().
  bool whole = false;

  data::Framing framing() const { return {.frame = frame, .fit = fit, .filter = filter}; }
  /// Of a sliver only the middle is kept, so that its cost is that of a few ordinary photos.
  data::Size largest() const;
  bool operator==(const Resize&) const = default;
};

struct PictureBatch {
  std::vector<uint32_t> items;  ///< indices into Dataset::items
  /// For each item, a picture for each Resize.
  std::vector<std::vector<data::OwnedPicture>> pictures;
  std::vector<data::Skipped> skipped;
};

/// Decodes each item of a share once and resizes it in every way, ahead of its use and in order.
/// The pool and the data must outlive it.
class PictureReader {
 public:
  PictureReader(const data::Dataset& dataset, std::vector<Resize> resizes, Rounds rounds,
                ThreadPool& pool);
  ~PictureReader();
  PictureReader(const PictureReader&) = delete;
  PictureReader& operator=(const PictureReader&) = delete;

  /// The next round's.
  PictureBatch next();

 private:
  struct Pending {
    uint32_t item = 0;
    std::vector<data::OwnedPicture> pictures;
    std::future<void> task;
  };

  void read_ahead();
  std::vector<data::OwnedPicture> read(uint32_t item) const;

  const data::Dataset& dataset_;
  std::vector<Resize> resizes_;
  Rounds rounds_;
  ThreadPool& pool_;
  std::deque<Pending> pending_;
  int64_t started_ = 0;
  std::atomic<bool> abandoned_{false};
};

}  // namespace rectifier::evaluate
