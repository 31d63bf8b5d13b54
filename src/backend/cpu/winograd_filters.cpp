#include "backend/cpu/winograd_filters.h"

#include <algorithm>

namespace rectifier::backend::cpu {

WinogradFilters::WinogradFilters(const Machine& machine, WeightForms& forms, const Program& program,
                                 const ProductPass& op, const TileRoutines& tile,
                                 ScratchPlan& scratch)
    : machine_(machine),
      op_(op),
      tile_(tile),
      turned_(op.pass == Pass::input_gradient),
      blocks_((turned_ ? op.product.output : op.product.input).channels / op.product.groups,
              deepest_block(machine, tile, op.pass), machine.products.lanes),
      slabs_((turned_ ? op.product.input : op.product.output).channels / op.product.groups,
             machine.products.slab, machine.products.lanes),
      vectors_(divide_up(slabs_.total, machine.products.lanes)),
      panels_(Panels::of_columns(machine.products, slabs_.size, blocks_.length(0))),
      stage_(machine, tile, tile.taps, blocks_.size, machine.products.lanes, scratch),
      gathered_(scratch.add(
          spread_stride(int64_t{blocks_.size} * machine.products.lanes) * tile.taps * tile.taps,
          machine.threads())) {
  const int64_t bytes = group_bytes() * op.product.groups;
  if (KeptWeights::last(program, op.weights)) {
    kept_.emplace(forms, program, op.weights,
                  winograd_name(machine, tile) + (turned_ ? ", turned" : ""), bytes);
  } else {
    in_scratch_ = scratch.add(bytes / int64_t{sizeof(float)});
  }
}

float* WinogradFilters::prepare(const Frame& frame, const Batch& batch) {
  const auto make = [&](float* memory) {
    machine_.pool.parallel_for(
        int64_t{op_.product.groups} * blocks_.count * vectors_,
        [&](int64_t task, int worker) { transform(frame, memory, task, worker); });
  };
  if (kept_) return kept_->update(frame, batch, make);
  make(in_scratch_.in(frame.scratch));
  return in_scratch_.in(frame.scratch);
}

/// One vector of output channels over one block of input channels.
void WinogradFilters::transform(const Frame& frame, float* memory, int64_t task, int worker) const {
  const int64_t lanes = machine_.products.lanes;
  const int64_t group = task / vectors_ / blocks_.count;
  const int64_t block = task / vectors_ % blocks_.count;
  const int64_t column = task % vectors_ * lanes;
  const auto columns = static_cast<int>(std::min(lanes, slabs_.total - column));
  const int depth = blocks_.length(block);

  // The master weights are [filter][tap][channel]; gathered, they are [tap][depth][column].
  const int64_t taps = int64_t{tile_.taps} * tile_.taps;
  const int64_t channels = turned_ ? slabs_.total : blocks_.total;
  const int64_t filters = turned_ ? blocks_.total : slabs_.total;
  const float* weights = frame.at<const float>(op_.weights) + group * filters * taps * channels;
  const int64_t tap_stride = spread_stride(blocks_.size * lanes);
  float* gathered = gathered_.in(frame.scratch, worker);
  for (int64_t tap = 0; tap < taps; ++tap) {
    if (turned_) {
      const float* source =
          weights + (blocks_.begin(block) * taps + taps - 1 - tap) * channels + column;
      machine_.pointwise.convert({{source, taps * channels}},
                                 {{gathered + tap * tap_stride, lanes}}, {1, depth, columns});
    } else {
      const float* source = weights + (column * taps + tap) * channels + blocks_.begin(block);
      transpose(source, columns, depth, taps * channels, gathered + tap * tap_stride, lanes);
    }
  }

  const int64_t first = first_panel(group, column / slabs_.size) + block;
  stage_.run(
      tile_.filter, columns, depth, frame.scratch, worker,
      [&, step = int64_t{0}]() mutable {
        return Patch{
            {gathered + step++ * lanes, tap_stride}, tile_.taps, 0, tile_.taps, 0, tile_.taps};
      },
      panels_.at(memory, first, column % slabs_.size), panels_.floats() * blocks_.count);
}

}  // namespace rectifier::backend::cpu
