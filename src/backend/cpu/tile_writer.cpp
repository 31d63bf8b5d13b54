#include "backend/cpu/tile_writer.h"

#include <algorithm>
#include <array>

namespace rectifier::backend::cpu {

bool winograd_fuses(const TileRoutines& tile, const Tail& tail) {
  // No window may cross the edge of a tile.
  return !tail.pool || (tail.pool->pad == 0 && tail.pool->size == tail.pool->stride &&
                        tile.outputs % tail.pool->size == 0);
}

TileWriter::TileWriter(const Machine& machine, const Program& program, TensorId target,
                       const Shape& shape, int tile_size, const FusedTail& tail, int64_t shares,
                       ScratchPlan& scratch)
    : machine_(machine),
      program_(program),
      shape_(shape),
      tile_size_(tile_size),
      tail_(tail.forward),
      tail_gradient_(tail.gradient),
      target_(target) {
  if (const TailForward* op = tail.forward) {
    target_ = op->output;
    second_ = op->addend;
    values_.emplace(machine, op->tail, tail.norm, program.batch);
  }
  if (const TailBackward* op = tail.gradient) {
    target_ = op->input_gradient;
    second_ = op->output_gradient == target ? op->other_gradient : op->output_gradient;
    values_.emplace(machine, op->tail, nullptr, program.batch);
    sums_.emplace(machine, *op, shares, scratch);
  }
}

void TileWriter::start(const Frame& frame, int64_t shares) {
  if (values_) unit_ = values_->load_fixed(frame);
  if (sums_) sums_->clear(frame, shares);
}

void TileWriter::finish(const Frame& frame, int64_t shares) const {
  if (sums_) sums_->finish(frame, shares);
}

Area TileWriter::area(const Frame& frame, TensorId tensor, TilePlace at, int channel) const {
  const int64_t pixel = (at.image * shape_.height + at.y) * shape_.width + at.x;
  return {rows_of(program_, frame, tensor, shape_.channels).at(pixel, channel), shape_.width};
}

Extent TileWriter::extent(TilePlace at, int channels) const {
  return {std::min(tile_size_, shape_.height - at.y), std::min(tile_size_, shape_.width - at.x),
          channels};
}

void TileWriter::prefetch(const Frame& frame, TilePlace at, int channel, int channels) const {
  if (tail_ != nullptr && tail_->tail.pool) return;
  const Extent held = extent(at, channels);
  for (const TensorId tensor : {target_, second_, sums_ ? tail_gradient_->saved : no_tensor}) {
    if (tensor == no_tensor) continue;
    const Rows corner = area(frame, tensor, at, channel).pixels;
    for (int64_t y = 0; y < held.rows; ++y)
      corner.at(y * shape_.width).prefetch(held.columns, channels);
  }
}

void TileWriter::write(const Frame& frame, TilePlace at, int channel, int channels, float* tile,
                       int64_t stride, int64_t share) const {
  const Area source{{tile, stride}, tile_size_};
  const Extent held = extent(at, channels);
  const PointwiseRoutines& pointwise = machine_.pointwise;
  if (sums_) {
    UnitGradient maps{.gradient = source,
                      .other = area(frame, second_, at, channel),
                      .saved = area(frame, tail_gradient_->saved, at, channel),
                      .saved_is_input = tail_gradient_->tail.saved == Saved::input,
                      .result = area(frame, target_, at, channel)};
    sums_->attach(maps, frame, share, channel);
    pointwise.activation_gradient(maps, held, unit_.from(channel));
  } else if (tail_ == nullptr) {
    pointwise.convert(source, area(frame, target_, at, channel), held);
  } else if (!tail_->tail.pool) {
    pointwise.activate_sum(source, area(frame, second_, at, channel),
                           area(frame, target_, at, channel), held, unit_.from(channel));
  } else {
    pointwise.activate(source, source, held, unit_.from(channel));
    pool(frame, at, channel, held, tile, stride);
  }
}

void TileWriter::pool(const Frame& frame, TilePlace at, int channel, Extent held, const float* tile,
                      int64_t stride) const {
  const Shape& out = tail_->tail.output;
  const model::Pool& window = *tail_->tail.pool;
  const int top = at.y / window.size;
  const int left = at.x / window.size;
  const int across = tile_size_ / window.size;
  std::array<const float*, max_tile_side> rows{};
  for (int64_t y = 0; y < held.rows; ++y) rows[y] = tile + y * tile_size_ * stride;
  auto* winners = frame.at<uint8_t>(tail_->winners);
  for (int y = 0; y < std::min(across, out.height - top) && left < out.width; ++y) {
    const int64_t pixel = (at.image * out.height + top + y) * out.width + left;
    machine_.windows.pool(
        {.pool = window,
         .inputs = rows.data() + ptrdiff_t{y} * window.size,
         .input_rows = std::min(window.size, held.rows - y * window.size),
         .input_width = held.columns,
         .input_stride = stride,
         .output = rows_of(program_, frame, target_, out.channels).at(pixel, channel),
         .winners = winners == nullptr ? nullptr : winners + pixel * out.channels + channel,
         .output_width = std::min(across, out.width - left),
         .channels = held.channels});
  }
}

}  // namespace rectifier::backend::cpu
