#include <algorithm>
#include <utility>

#include "backend/cpu/gradient_shares.h"
#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {
namespace {

// Channels that are transformed together: a cache line of bf16, and a stage that fits L2.
constexpr int stage_columns = 32;
// The part of L3 that a thread can count on.
constexpr int64_t round_floats = 1 << 20;

/// Here the summed axis is the tiles. They come a round at a time: first the round's inputs and
/// output gradients are transformed and packed, then each patch of filters x channels is multiplied
/// at every point, transformed back and added to the gradient.
///
/// Where there are tiles enough, each thread takes its own share of them into its own sum, so that
/// nothing passes between cores' caches. Otherwise the threads work on each round together.
class WinogradWeightGradient final : public Kernel {
 public:
  WinogradWeightGradient(const Machine& machine, const Program& program, const ProductPass& op,
                         const TileRoutines& tile, const Shape& covered)
      : machine_(machine),
        program_(program),
        op_(op),
        tile_(tile),
        groups_(op.product.groups),
        grid_(covered, tile.outputs),
        channels_(op.product.input.channels / groups_, machine.products.slab,
                  machine.products.lanes),
        filters_(op.product.output.channels / groups_, left_panel_rows, machine.products.lanes),
        shares_(choose_shares()),
        blocks_(share_tiles(program.batch), deepest_block(machine, tile, Pass::weight_gradient), 2),
        inputs_{channels_, Panels::of_columns(machine.products, channels_.size, blocks_.size)},
        gradients_{filters_, Panels::of_columns(machine.products, filters_.size, blocks_.size)},
        round_blocks_(choose_round_blocks()),

        stage_(machine, tile, tile.side(), blocks_.size, stage_columns, scratch_),
        row_stride_(spread_stride(int64_t{tile.points()} * channels_.size)),
        products_(scratch_.add(filters_.size * row_stride_, machine.threads())),
        sums_(op, shares_, scratch_) {
    for (Operand* packed : {&inputs_, &gradients_}) {
      packed->memory =
          scratch_.add(block_floats(*packed) * round_blocks_, together() ? 1 : machine.threads());
    }
  }

  std::string name() const override { return winograd_name(machine_, tile_); }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const int64_t tiles = grid_.count(batch.size());
    if (together()) {
      for (int group = 0; group < groups_; ++group) run_share({frame, group, 0, 0, 0, tiles});
      return;
    }
    const int64_t each = share_tiles(batch.size());
    const int64_t shares = divide_up(tiles, each);
    machine_.pool.parallel_for(shares * groups_, [&](int64_t task, int worker) {
      const int64_t share = task / groups_;
      run_share({frame, task % groups_, share, worker, share * each,
                 std::min(tiles, (share + 1) * each)});
    });
    sums_.add_up(machine_, frame, shares);
  }

 private:
  /// The inputs or the output gradients of a round. Panels go by part, point and block.
  struct Operand {
    Parts parts;
    Panels panels;
    ScratchPlan::Slot memory;
  };

  /// The tiles [begin, end) of one group.
  struct Round {
    const Frame& frame;
    int64_t group;
    int64_t share;
    int owner;  ///< of the operands' memory
    int64_t begin;
    int64_t end;
    bool first = true;
  };

  /// 0 if the threads work together.
  int choose_shares() const {
    const int64_t tiles = grid_.count(program_.batch);
    const int least = divide_up(machine_.threads(), groups_);
    // A share must be deep enough to pay for its own sum.
    const int64_t deep = channels_.total + filters_.total <= 640 ? usual_depth : 8 * usual_depth;
    if (tiles >= least * deep) {
      return least * static_cast<int>(std::clamp<int64_t>(tiles / least / (4 * deep), 1, 4));
    }
    const bool few_patches = channels_.count * filters_.count < machine_.threads();
    return few_patches ? static_cast<int>(std::clamp<int64_t>(tiles / 32, 1, least)) : 0;
  }

  bool together() const { return shares_ == 0; }
  int share_tiles(int images) const {
    return static_cast<int>(divide_up<int64_t>(grid_.count(images), std::max(shares_, 1)));
  }
  int64_t block_floats(const Operand& packed) const {
    return packed.panels.floats() * packed.parts.count * tile_.points();
  }

  /// A round should stay in the cache, but be deep enough to pay for transforming it back.
  int choose_round_blocks() const {
    const int64_t in_cache = round_floats / (block_floats(inputs_) + block_floats(gradients_));
    const int least = divide_up(2 * std::min(channels_.total, 256), blocks_.size);
    return Parts(blocks_.count, std::max(static_cast<int>(in_cache), least)).size;
  }

  int64_t block_count(const Round& round) const {
    return divide_up<int64_t>(round.end - round.begin, blocks_.size);
  }
  int block_depth(const Round& round, int64_t block) const {
    return static_cast<int>(
        std::min<int64_t>(blocks_.size, round.end - round.begin - block * blocks_.size));
  }

  Panel panel(const Operand& packed, const Round& round, int64_t part, int64_t point, int64_t block,
              int64_t column = 0) const {
    return packed.panels.at(packed.memory.in(round.frame.scratch, round.owner),
                            (part * tile_.points() + point) * round_blocks_ + block, column);
  }

  /// Within a task, these loops run on that task's thread.
  void run_share(Round round) const {
    const int64_t parts = channels_.count + filters_.count;
    for (const int64_t end = round.end; round.begin < end;
         round.begin = round.end, round.first = false) {
      round.end = std::min(end, round.begin + int64_t{round_blocks_} * blocks_.size);
      machine_.pool.parallel_for(block_count(round) * parts, [&](int64_t task, int worker) {
        transform(round, task / parts, task % parts, worker);
      });
      machine_.pool.parallel_for(
          int64_t{channels_.count} * filters_.count, [&](int64_t patch, int worker) {
            float* products = products_.in(round.frame.scratch, worker);
            multiply(round, patch % filters_.count, patch / filters_.count, products);
            add_patch(round, patch % filters_.count, patch / filters_.count, products);
          });
    }
  }

  /// One part of the channels over one block of tiles. The inputs' parts are counted first.
  void transform(const Round& round, int64_t block, int64_t part, int worker) const {
    const bool input = part < channels_.count;
    if (!input) part -= channels_.count;
    const Operand& packed = input ? inputs_ : gradients_;
    const Shape& shape = input ? op_.product.input : op_.product.output;
    const Rows maps = rows_of(program_, round.frame, input ? op_.input : op_.output, shape.channels)
                          .at(0, round.group * packed.parts.total + packed.parts.begin(part));
    const int channels = packed.parts.length(part);
    const int pad = input ? op_.product.pad : 0;
    const int side = input ? tile_.side() : tile_.outputs;

    for (int channel = 0; channel < channels; channel += stage_columns) {
      const Rows some = maps.at(0, channel);
      TilePlace next = grid_.place(round.begin + block * blocks_.size);
      stage_.run(
          input ? tile_.input_columns : tile_.output_gradient,
          std::min(stage_columns, channels - channel), block_depth(round, block),
          round.frame.scratch, worker,
          [&] {
            const TilePlace at = std::exchange(next, grid_.after(next));
            return patch_at(some, shape, at, next, pad, side);
          },
          panel(packed, round, part, 0, block, channel), packed.panels.floats() * round_blocks_);
    }
  }

  /// products[filter of the range][point][channel of the slab]
  void multiply(const Round& round, int64_t range, int64_t slab, float* products) const {
    const ProductRoutines& routines = machine_.products;
    const int64_t blocks = block_count(round);
    for (int64_t point = 0; point < tile_.points(); ++point) {
      for (int64_t block = 0; block < blocks; ++block) {
        const int64_t next_point = block + 1 < blocks ? point : (point + 1) % tile_.points();
        const int64_t next_block = block + 1 < blocks ? block + 1 : 0;
        Prefetcher prefetcher;
        prefetcher.add(panel(inputs_, round, slab, next_point, next_block).words,
                       inputs_.panels.bytes());
        prefetcher.add(panel(gradients_, round, range, next_point, next_block).words,
                       gradients_.panels.bytes());
        prefetcher.spread_over(
            routines.total_steps(filters_.length(range), block_depth(round, block)));
        routines.multiply(panel(gradients_, round, range, point, block), filters_.length(range),
                          panel(inputs_, round, slab, point, block), channels_.length(slab),
                          block_depth(round, block), products + point * channels_.size, row_stride_,
                          block > 0, prefetcher);
      }
    }
  }

  void add_patch(const Round& round, int64_t range, int64_t slab, const float* products) const {
    const int channels = channels_.length(slab);
    const int64_t taps = int64_t{tile_.taps} * tile_.taps;
    const int64_t stride = channels_.total;
    float* gradient = sums_.of(round.frame, round.share) + channels_.begin(slab) +
                      (round.group * filters_.total + filters_.begin(range)) * taps * stride;
    alignas(64) float filter[max_tile_side * max_tile_side * max_slab];
    for (int64_t row = 0; row < filters_.length(range); ++row) {
      tile_.filter_gradient(products + row * row_stride_, channels_.size, channels, filter,
                            channels_.size);
      for (int64_t tap = 0; tap < taps; ++tap, gradient += stride) {
        const float* addend = filter + tap * channels_.size;
        for (int c = 0; c < channels; c += line_floats)
          __builtin_prefetch(gradient + taps * stride + c);
        if (round.first) {
          std::copy_n(addend, channels, gradient);
        } else {
          for (int c = 0; c < channels; ++c) gradient[c] += addend[c];
        }
      }
    }
  }

  const Machine& machine_;
  const Program& program_;
  ProductPass op_;
  const TileRoutines& tile_;
  int groups_;
  TileGrid grid_;
  Parts channels_;  ///< one group's, in slabs
  Parts filters_;   ///< one group's, in ranges
  int shares_;
  Parts blocks_;  ///< of one share's tiles
  Operand inputs_;
  Operand gradients_;
  int round_blocks_;

  ScratchPlan scratch_;
  ColumnStage stage_;
  int64_t row_stride_;
  ScratchPlan::Slot products_;
  GradientShares sums_;
};

}  // namespace

KernelPointer make_winograd_weight_gradient(const Machine& machine, const Program& program,
                                            const ProductPass& op, const TileRoutines& tile,
                                            const Shape& covered) {
  return std::make_unique<WinogradWeightGradient>(machine, program, op, tile, covered);
}

}  // namespace rectifier::backend::cpu
