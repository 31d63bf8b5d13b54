#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/tile_writer.h"
#include "backend/cpu/winograd_filters.h"

namespace rectifier::backend::cpu {
namespace {

// For each thread, the transformed tiles that can wait in L3 until all have been made.
constexpr int64_t most_shared_words = 3 << 18;

/// A batch of tiles reads all the filters once. While those fit L3, a small batch keeps the
/// tiles in L2; otherwise the batch must be large enough to hide the filters' journey from memory.
int wanted_batch_tiles(int64_t filter_bytes) { return filter_bytes <= int64_t{8} << 20 ? 18 : 96; }

/// Tiles go through the three stages in batches: the input transform of all channels, then for each
/// slab of output channels a product at every point and the output transform.
class WinogradConvolution final : public Kernel {
 public:
  WinogradConvolution(const Machine& machine, WeightForms& forms, const Program& program,
                      const ProductPass& op, const TileRoutines& tile, const FusedTail& tail)
      : machine_(machine),
        program_(program),
        tile_(tile),
        operations_(1 + tail.operation_count()),
        forward_(op.pass == Pass::forward),
        source_(forward_ ? op.input : op.output),
        source_shape_(forward_ ? op.product.input : op.product.output),
        target_shape_(forward_ ? op.product.output : op.product.input),
        pad_(forward_ ? op.product.pad : tile.taps - 1 - op.product.pad),
        groups_(op.product.groups),
        grid_(tail.needed_part(target_shape_), tile.outputs),
        filters_(machine, forms, program, op, tile, scratch_),
        blocks_(filters_.blocks()),
        slabs_(filters_.slabs()),
        shared_(few_tiles()),
        batch_tiles_(choose_batch_tiles()),
        input_panels_(Panels::of_rows(machine.products, batch_tiles_, blocks_.size)),
        tile_stride_(spread_stride(int64_t{tile.points()} * slabs_.size)),
        inputs_(scratch_.add(input_panels_.floats() * tile.points() * blocks_.count,
                             shared_ ? batch_count(program.batch) : machine.threads())),
        products_(scratch_.add(batch_tiles_ * tile_stride_, machine.threads())),
        writer_(machine, program, forward_ ? op.output : op.input, target_shape_, tile.outputs,
                tail, batch_count(program.batch), scratch_) {}

  std::string name() const override { return winograd_name(machine_, tile_); }
  size_t operation_count() const override { return operations_; }
  size_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Frame& frame, const Batch& batch) override {
    const Run run{frame, filters_.prepare(frame, batch), grid_.count(batch.size())};
    const int64_t batches = batch_count(batch.size());
    writer_.start(frame, batches);
    shared_ ? run_shared(run, batches) : run_private(run, batches);
    writer_.finish(frame, batches);
  }

 private:
  struct Run {
    const Frame& frame;
    float* filters;
    int64_t tiles;
  };

  /// Some tiles of one group.
  struct TileBatch {
    int64_t index;
    int64_t group;
    int64_t first;
    int count;
    float* inputs;
  };

  /// Whole batches would leave a thread idle, or waiting for a slower one.
  bool few_tiles() const {
    const int64_t each =
        divide_up<int64_t>(grid_.count(program_.batch) * groups_, machine_.threads());
    const int64_t batch = wanted_batch_tiles(filters_.group_bytes());
    const int64_t words = each * tile_.points() * machine_.products.steps(blocks_.total);
    return slabs_.count > 1 && (each < batch || (each < 4 * batch && words <= most_shared_words));
  }

  int choose_batch_tiles() const {
    const int64_t tiles = grid_.count(program_.batch);
    int64_t batches = divide_up<int64_t>(tiles, wanted_batch_tiles(filters_.group_bytes()));
    if (!shared_) batches = round_up<int64_t>(batches, divide_up(machine_.threads(), groups_));
    return static_cast<int>(
        std::min(tiles, round_up<int64_t>(divide_up(tiles, batches), row_group)));
  }

  int64_t batch_count(int images) const {
    return divide_up<int64_t>(grid_.count(images), batch_tiles_) * groups_;
  }

  TileBatch tile_batch(const Run& run, int64_t index, int64_t buffer) const {
    const int64_t in_group = divide_up<int64_t>(run.tiles, batch_tiles_);
    const int64_t first = index % in_group * batch_tiles_;
    return {index, index / in_group, first,
            static_cast<int>(std::min<int64_t>(batch_tiles_, run.tiles - first)),
            inputs_.in(run.frame.scratch, buffer)};
  }

  /// Each thread takes whole batches.
  void run_private(const Run& run, int64_t batches) const {
    machine_.pool.parallel_for(batches, [&](int64_t index, int worker) {
      const TileBatch tiles = tile_batch(run, index, worker);
      transform_inputs(run, tiles, 0, tiles.count);
      for (int slab = 0; slab < slabs_.count; ++slab) finish_slab(run, tiles, slab, worker);
    });
  }

  /// With few tiles, the threads transform them all together and then divide the filters.
  void run_shared(const Run& run, int64_t batches) const {
    const int64_t pieces = std::min(batch_tiles_, machine_.wanted_tasks());
    machine_.pool.parallel_for(batches * pieces, [&](int64_t task, int /*worker*/) {
      const TileBatch tiles = tile_batch(run, task / pieces, task / pieces);
      const int64_t piece = task % pieces;
      transform_inputs(run, tiles, tiles.count * piece / pieces,
                       tiles.count * (piece + 1) / pieces);
    });
    machine_.pool.parallel_for(batches * slabs_.count, [&](int64_t task, int worker) {
      finish_slab(run, tile_batch(run, task % batches, task % batches), task / batches, worker);
    });
  }

  void transform_inputs(const Run& run, const TileBatch& tiles, int64_t begin, int64_t end) const {
    const Rows maps = rows_of(program_, run.frame, source_, source_shape_.channels)
                          .at(0, tiles.group * blocks_.total);
    const int64_t panel_stride = input_panels_.floats() * blocks_.count;  // from point to point
    TilePlace at = grid_.place(tiles.first + begin);
    for (int64_t index = begin; index < end; ++index) {
      const TilePlace next = grid_.after(at);
      for (int block = 0; block < blocks_.count; ++block) {
        const Patch patch =
            patch_at(maps.at(0, blocks_.begin(block)), source_shape_, at, next, pad_, tile_.side());
        const Panel first = input_panels_.at(tiles.inputs, block, index);
        if (machine_.products.depth_per_word == 2) {
          tile_.input_rows(patch, blocks_.length(block), first, panel_stride);
        } else {
          tile_.input(patch, blocks_.length(block), first.words, panel_stride);
        }
      }
      at = next;
    }
  }

  void finish_slab(const Run& run, const TileBatch& tiles, int64_t slab, int worker) const {
    float* products = products_.in(run.frame.scratch, worker);
    multiply(run, tiles, slab, products);

    const auto channel = static_cast<int>(tiles.group * slabs_.total + slabs_.begin(slab));
    const int channels = slabs_.length(slab);
    alignas(64) float pixels[max_tile_side * max_tile_side * max_slab];
    TilePlace at = grid_.place(tiles.first);
    for (int index = 0; index < tiles.count; ++index) {
      const TilePlace next = grid_.after(at);
      if (index + 1 < tiles.count) writer_.prefetch(run.frame, next, channel, channels);
      tile_.output(products + index * tile_stride_, slabs_.size, channels, pixels, slabs_.size);
      writer_.write(run.frame, at, channel, channels, pixels, slabs_.size, tiles.index);
      at = next;
    }
  }

  /// products[tile][point][channel of the slab]
  void multiply(const Run& run, const TileBatch& tiles, int64_t slab, float* products) const {
    const Panels& filter_panels = filters_.panels();
    const int64_t first = filters_.first_panel(tiles.group, slab);
    const int panels = tile_.points() * blocks_.count;
    for (int panel = 0; panel < panels; ++panel) {
      const int block = panel % blocks_.count;
      const Panel right = filter_panels.at(run.filters, first + panel);
      Prefetcher prefetcher;
      prefetcher.add(right.words + filter_panels.floats(), filter_panels.bytes());
      prefetcher.add(input_panels_.at(tiles.inputs, (panel + 1) % panels).words,
                     input_panels_.bytes());
      prefetcher.spread_over(machine_.products.total_steps(tiles.count, blocks_.length(block)));
      machine_.products.multiply(input_panels_.at(tiles.inputs, panel), tiles.count, right,
                                 slabs_.length(slab), blocks_.length(block),
                                 products + int64_t{panel / blocks_.count} * slabs_.size,
                                 tile_stride_, block > 0, prefetcher);
    }
  }

  const Machine& machine_;
  const Program& program_;
  const TileRoutines& tile_;
  size_t operations_;
  bool forward_;
  TensorId source_;
  Shape source_shape_;
  Shape target_shape_;
  int pad_;
  int groups_;
  TileGrid grid_;
  ScratchPlan scratch_;
  WinogradFilters filters_;
  Parts blocks_;  ///< of one group's source channels
  Parts slabs_;   ///< of one group's target channels
  bool shared_;
  int batch_tiles_;
  Panels input_panels_;  ///< by point and block
  int64_t tile_stride_;
  ScratchPlan::Slot inputs_;
  ScratchPlan::Slot products_;
  TileWriter writer_;
};

}  // namespace

std::string winograd_name(const Machine& machine, const TileRoutines& tile) {
  return fmt::format("Winograd F({},{}), {}", tile.outputs, tile.taps, machine.arithmetic());
}

KernelPointer make_winograd_convolution(const Machine& machine, WeightForms& forms,
                                        const Program& program, const ProductPass& op,
                                        const TileRoutines& tile, const FusedTail& tail) {
  return std::make_unique<WinogradConvolution>(machine, forms, program, op, tile, tail);
}

}  // namespace rectifier::backend::cpu
