#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {
namespace {



/// Here the summed axis is the tiles. They come a round at a time: first the threads transform and
/// pack the round's inputs and output gradients, then each task multiplies a patch of filters x
/// channels at every point, transforms it back and adds it to the gradient.
class WinogradWeightGradient final : public Kernel {
 public:
  WinogradWeightGradient(const Machine& machine, const Program& program, const ProductPass& op,
                         const TileRoutines& tile)
      : machine_(machine),
        program_(program),
        op_(op),
        tile_(tile),
        groups_(op.product.groups),
        grid_(op.product.output, tile.outputs),
        depth_(choose_depth()),
        inputs_(operand(op.product.input, machine.products.slab)),
        gradients_(operand(op.product.output, tune("LR", left_panel_rows))),
        patches_(int64_t{groups_} * inputs_.parts.count * gradients_.parts.count),
        shares_(static_cast<int>(std::min(divide_up<int64_t>(machine.wanted_tasks(), patches_),
                                          block_count(program.batch)))),
        round_blocks_(choose_round_blocks()),
        stage_columns_(tune("SV", 2) * machine.products.lanes),
 stage_(machine, tile, depth_, stage_columns_, scratch_),
        row_stride_(spread_stride(int64_t{tile.points()} * inputs_.parts.size)),
        products_(scratch_.add(gradients_.parts.size * row_stride_, machine.threads())),
        other_shares_(scratch_.add(op.product.weight_count(), shares_ - 1)) {
    for (Operand* packed : {&inputs_, &gradients_}) {
      packed->memory = scratch_.add(block_floats(*packed) * round_blocks_);
    }
  }

  std::string name() const override { return winograd_name(machine_, tile_); }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const int64_t blocks = block_count(batch.size());
    const auto shares = static_cast<int>(std::min<int64_t>(shares_, blocks));
    for (int64_t first = 0; first < blocks; first += round_blocks_) {
      const Round round{frame, grid_.count(batch.size()), first,
                        std::min<int64_t>(round_blocks_, blocks - first)};
      const int64_t parts = int64_t{groups_} * (inputs_.parts.count + gradients_.parts.count);
      machine_.pool.parallel_for(round.blocks * parts, [&](int64_t task, int worker) {
        transform(round, task / parts, task % parts, worker);
      });
      machine_.pool.parallel_for(patches_ * shares, [&](int64_t task, int worker) {
        const int64_t share = task / patches_;
        const int64_t begin = round.blocks * share / shares;
        const int64_t end = round.blocks * (share + 1) / shares;
        if (begin < end) add_patch(round, task % patches_, share, begin, end, worker);
      });
    }
    add_shares(frame, shares);
  }

 private:
  /// The inputs or the output gradients of a round. Panels go by group, part, point and block.
  struct Operand {
    Parts parts;  ///< of one group's channels
    
    Panels panels;
    ScratchPlan::Slot memory;
  };

  struct Round {
    const Frame& frame;
    int64_t tiles;
    int64_t first_block;
    int64_t blocks;
  };

  int choose_depth() const {
    const int64_t tiles = grid_.count(program_.batch);
    return static_cast<int>(
        round_up<int64_t>(divide_up(tiles, divide_up<int64_t>(tiles, tile_.side() == max_tile_side && machine_.products.depth_per_word == 2 ? max_depth / 2 : tune("WD", max_depth))), 2));
  }

  Operand operand(const Shape& shape, int most) const {
    const Parts parts(shape.channels / groups_, most, machine_.products.lanes);
    return {parts,
            Panels::of_columns(machine_.products, parts.size, depth_)};
  }

  int64_t block_count(int images) const { return divide_up<int64_t>(grid_.count(images), depth_); }
  int64_t block_floats(const Operand& packed) const {
    return packed.panels.floats() * groups_ * packed.parts.count * tile_.points();
  }

  /// A round should fit L3, but must be deep enough to pay for transforming its products back.
  int choose_round_blocks() const {
    const int64_t in_cache =
        (int64_t{tune("RB", 8)} << 18) / (block_floats(inputs_) + block_floats(gradients_));
    const int64_t least = shares_ == 1 ? tune("RM", 4) : int64_t{2} * shares_;
    const int64_t blocks = block_count(program_.batch);
    const int64_t rounds = std::max<int64_t>(1, blocks / std::max(in_cache, least));
    return static_cast<int>(round_up<int64_t>(divide_up(blocks, rounds), shares_));
  }

  int block_depth(const Round& round, int64_t block) const {
    return static_cast<int>(
        std::min<int64_t>(depth_, round.tiles - (round.first_block + block) * depth_));
  }

  Panel panel(const Operand& packed, const Round& round, int64_t part, int64_t point, int64_t block,
              int64_t column = 0) const {
    return packed.panels.at(packed.memory.in(round.frame.scratch),
                            (part * tile_.points() + point) * round.blocks + block, column);
  }

  /// One part of the channels over one block of tiles. The inputs' parts are counted first.
  void transform(const Round& round, int64_t block, int64_t part, int worker) const {
    const bool input = part < int64_t{groups_} * inputs_.parts.count;
    if (!input) part -= int64_t{groups_} * inputs_.parts.count;
    const Operand& packed = input ? inputs_ : gradients_;
    const Parts& parts = packed.parts;
    const Shape& shape = input ? op_.product.input : op_.product.output;
    const Rows maps = rows_of(program_, round.frame, input ? op_.input : op_.output, shape.channels)
                          .at(0, part / parts.count * parts.total + parts.begin(part % parts.count));
    const int channels = parts.length(part % parts.count);
    const int pad = input ? op_.product.pad : 0;
    const int side = input ? tile_.side() : tile_.outputs;

    for (int channel = 0; channel < channels; channel += stage_columns_) {
      const Rows some = maps.at(0, channel);
      TilePlace next = grid_.place((round.first_block + block) * depth_);
      stage_.run(
          input ? tile_.input : tile_.output_gradient, std::min(stage_columns_, channels - channel),
          block_depth(round, block), round.frame.scratch, worker,
          [&] {
            const TilePlace at = std::exchange(next, grid_.after(next));
            return patch_at(some, shape, at, next, pad, side);
          },
          [&](int point) { return panel(packed, round, part, point, block, channel); });
    }
  }

  void add_patch(const Round& round, int64_t patch, int64_t share, int64_t begin, int64_t end,
                 int worker) const {
    const ProductRoutines& routines = machine_.products;
    const int64_t range = patch % gradients_.parts.count;
    const int64_t input_part = patch / gradients_.parts.count;
    const int64_t group = input_part / inputs_.parts.count;
    const int64_t slab = input_part % inputs_.parts.count;
    const int64_t gradient_part = group * gradients_.parts.count + range;
    const int filters = gradients_.parts.length(range);
    const int channels = inputs_.parts.length(slab);

    float* products = products_.in(round.frame.scratch, worker);
    for (int64_t point = 0; point < tile_.points(); ++point) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t next_point = block + 1 < end ? point : (point + 1) % tile_.points();
        const int64_t next_block = block + 1 < end ? block + 1 : begin;
        Prefetcher prefetcher;
        prefetcher.add(panel(inputs_, round, input_part, next_point, next_block).words,
                       inputs_.panels.bytes());
        prefetcher.add(panel(gradients_, round, gradient_part, next_point, next_block).words,
                       gradients_.panels.bytes());
        prefetcher.spread_over(routines.ticks(filters, block_depth(round, block)));
        routines.multiply(panel(gradients_, round, gradient_part, point, block), filters,
                          panel(inputs_, round, input_part, point, block), channels,
                          block_depth(round, block), products + point * inputs_.parts.size,
                          row_stride_, block > begin, prefetcher);
      }
    }

    const int64_t taps = int64_t{tile_.taps} * tile_.taps;
    const int64_t stride = inputs_.parts.total;
    float* gradient =
        share_of(round.frame, share) + inputs_.parts.begin(slab) +
        (group * gradients_.parts.total + gradients_.parts.begin(range)) * taps * stride;
    alignas(64) float filter[max_tile_side * max_tile_side * 64];
    for (int64_t row = 0; row < filters; ++row) {
      tile_.filter_gradient(products + row * row_stride_, inputs_.parts.size, channels, filter,
                            inputs_.parts.size);
      for (int64_t tap = 0; tap < taps; ++tap, gradient += stride) {
        const float* addend = filter + tap * inputs_.parts.size;
        for (int c = 0; c < channels; c += line_floats)
          __builtin_prefetch(gradient + taps * stride + c);
        if (round.first_block == 0) {
          std::copy_n(addend, channels, gradient);
        } else {
          for (int c = 0; c < channels; ++c) gradient[c] += addend[c];
        }
      }
    }
  }

  float* share_of(const Frame& frame, int64_t share) const {
    return share == 0 ? frame.at<float>(op_.weights) : other_shares_.in(frame.scratch, share - 1);
  }

  void add_shares(const Frame& frame, int shares) const {
    if (shares == 1) return;
    const int64_t fan_in = op_.product.fan_in();
    machine_.pool.parallel_for(op_.product.output.channels, [&](int64_t filter, int /*worker*/) {
      float* sum = share_of(frame, 0) + filter * fan_in;
      for (int share = 1; share < shares; ++share) {
        const float* addend = share_of(frame, share) + filter * fan_in;
        for (int64_t i = 0; i < fan_in; ++i) sum[i] += addend[i];
      }
    });
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  const TileRoutines& tile_;
  int groups_;
  TileGrid grid_;
  int depth_;  ///< tiles in a block
  Operand inputs_;
  Operand gradients_;
  int64_t patches_;
  int shares_;  ///< with few patches, each round's blocks are divided into this many sums
  int round_blocks_;
  ScratchPlan scratch_;
  int stage_columns_;
  ColumnStage stage_;
  int64_t row_stride_;
  ScratchPlan::Slot products_;
  ScratchPlan::Slot other_shares_;
};

}  // namespace

KernelPointer make_winograd_weight_gradient(const Machine& machine, const Program& program,
                                            const ProductPass& op, const TileRoutines& tile) {
  return std::make_unique<WinogradWeightGradient>(machine, program, op, tile);
}

}  // namespace rectifier::backend::cpu
