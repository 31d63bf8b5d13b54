#include "evaluate/pictures.h"

#include <algorithm>
#include <span>
#include <utility>

#include "data/storage.h"
#include "model/graph.h"

namespace rectifier::evaluate {
namespace {

constexpr int longest_in_frames = 4;

data::OwnedPicture resized(data::Decoded decoded, const Resize& resize) {
  if (!resize.whole) return data::keep(std::move(decoded), resize.framing());
  const data::Size target = resize.framing().target(decoded.original);
  const data::Size largest = resize.largest();
  const data::Size size{std::min(target.height, largest.height),
                        std::min(target.width, largest.width)};
  return {data::scaled(decoded, target, size, resize.filter), decoded.original};
}

/// The size from which every resize is a reduction.
data::Size finest_target(const std::vector<Resize>& resizes, data::Size original) {
  data::Size finest;
  for (const Resize& resize : resizes) {
    const data::Size target = resize.framing().target(original);
    finest = {std::max(finest.height, target.height), std::max(finest.width, target.width)};
  }
  return finest;
}

}  // namespace

data::Size Resize::largest() const {
  if (!whole || fit != model::Fit::crop) return frame;
  return {std::min(longest_in_frames * frame.height, model::limits::side),
          std::min(longest_in_frames * frame.width, model::limits::side)};
}

PictureReader::PictureReader(const data::Dataset& dataset, std::vector<Resize> resizes,
                             Rounds rounds, ThreadPool& pool)
    : dataset_(dataset), resizes_(std::move(resizes)), rounds_(rounds), pool_(pool) {
  read_ahead();
}

PictureReader::~PictureReader() {
  abandoned_ = true;
  for (Pending& pending : pending_) {
    try {
      if (pending.task.valid()) pool_.wait(pending.task);
    } catch (const std::exception&) {
      continue;  // Nobody asked for this picture.
    }
  }
}

PictureBatch PictureReader::next() {
  PictureBatch batch;
  for (int64_t taken = 0; taken < rounds_.longest_run() && !pending_.empty(); ++taken) {
    Pending& first = pending_.front();
    try {
      pool_.wait(first.task);
      batch.items.push_back(first.item);
      batch.pictures.push_back(std::move(first.pictures));
    } catch (const data::Unreadable& error) {
      batch.skipped.push_back({dataset_.path_of(first.item), error.what()});
    }
    pending_.pop_front();
  }
  read_ahead();
  return batch;
}

void PictureReader::read_ahead() {
  const size_t wanted = rounds_.longest_run() + pool_.size();
  while (pending_.size() < wanted && rounds_.item(started_) < std::ssize(dataset_.items)) {
    Pending& pending =
        pending_.emplace_back(Pending{.item = static_cast<uint32_t>(rounds_.item(started_++))});
    pending.task = pool_.submit([this, &pending] {
      if (!abandoned_) pending.pictures = read(pending.item);
    });
  }
}

std::vector<data::OwnedPicture> PictureReader::read(uint32_t item) const {
  const data::Location& location = dataset_.items[item].location;
  std::vector<uint8_t> buffer;
  const auto target = [&](data::Size original) { return finest_target(resizes_, original); };
  data::Decoded decoded = data::decode(location, dataset_.storage->read(location, buffer), target);
  std::vector<data::OwnedPicture> pictures;
  for (const Resize& resize : std::span(resizes_).first(resizes_.size() - 1)) {
    pictures.push_back(resized(decoded, resize));
  }
  pictures.push_back(resized(std::move(decoded), resizes_.back()));
  return pictures;
}

}  // namespace rectifier::evaluate
