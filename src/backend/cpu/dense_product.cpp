#include "backend/cpu/dense_product.h"

#include <algorithm>
#include <bit>

namespace rectifier::backend::cpu {
namespace {

// How much of a row of weights is fetched in one run. Memory is slow on runs under a kilobyte.
constexpr int forward_span_columns = 512;
constexpr int gradient_range_columns = 256;
constexpr int update_span_columns = 1024;
// With no more images than this, the time goes in fetching the weights that their steps need.
constexpr int few_images = 2;
// A step costs about 2.4 times as much when it has to be looked for.
constexpr double sparse_share = 0.4;

/// Gives each task a stretch of the pieces, so that a piece can prefetch the next.
template <class Visit>
void for_each_in_stretches(const Machine& machine, const DenseShape& shape, int64_t pieces,
                           const Visit& visit) {
  const int tasks = shape.tasks_for(pieces);
  machine.pool.parallel_for(tasks, [&](int64_t task, int worker) {
    for (int64_t piece = pieces * task / tasks; piece < pieces * (task + 1) / tasks; ++piece) {
      visit(piece, worker % shape.threads);
    }
  });
}

/// Blocks start on whole vectors of words, which the odd depth of bytes does not allow.
Parts forward_blocks(const ProductRoutines& products, int inputs) {
  const int per_word = products.depth_per_word;
  return {inputs, block_depth(per_word), per_word == 4 ? per_word : 2 * products.lanes};
}

}  // namespace

DenseForward::DenseForward(const Machine& machine, DenseShape shape)
    : machine_(machine),
      shape_(shape),
      blocks_(forward_blocks(machine.products, shape.inputs)),
      spans_(blocks_.count, forward_span_columns / blocks_.size),
      slabs_(shape.outputs,
             std::min(machine.products.slab, divide_up(shape.outputs, shape.threads)),
             machine.products.lanes),
      weight_panels_(Panels::of_columns(machine.products, slabs_.size, blocks_.size)),
      input_panels_(Panels::of_rows(machine.products, shape.batch, blocks_.size)),
      inputs_(scratch_.add(input_panels_.floats() * blocks_.count)),
      patterns_(scratch_.add(2 * (int64_t{shape.batch} + 2), blocks_.count)),
      weights_(scratch_.add(weight_panels_.floats(), shape.threads)),
      sums_(scratch_.add(int64_t{shape.batch} * slabs_.size, shape.threads)) {}

void DenseForward::run(Rows input, const float* weights, Rows output, int images, void* scratch,
                       float* packed) const {
  const Run run{weights, packed, images, scratch};
  if (machine_.products.depth_per_word == 4) {
    pack_by_rows(run, input);
  } else {
    for_each_in_stretches(machine_, shape_, blocks_.count,
                          [&](int64_t block, int /*worker*/) { pack_input(run, input, block); });
  }
  for_each_in_stretches(machine_, shape_, slabs_.count, [&](int64_t slab, int worker) {
    float* sums = sums_.in(scratch, worker);
    if (packed != nullptr) {
      multiply_packed(run, slab, sums);
    } else {
      for (int span = 0; span < spans_.count; ++span)
        multiply_span(run, slab * spans_.count + span, sums, worker);
    }
    machine_.pointwise.convert({{sums, slabs_.size}}, {output.at(0, slabs_.begin(slab))},
                               {1, images, slabs_.length(slab)});
  });
}

void DenseForward::pack(const float* weights, float* packed) const {
  machine_.pool.parallel_for(slabs_.count, [&](int64_t slab, int /*worker*/) {
    for (int block = 0; block < blocks_.count; ++block) {
      pack_weights(weights, slab, block, weight_panels_.at(packed, slab * blocks_.count + block));
    }
  });
}

DenseForward::Pattern DenseForward::pattern(const Run& run, int64_t block) const {
  auto* masks = reinterpret_cast<uint64_t*>(patterns_.in(run.scratch, block));
  return {masks + 2, masks[0], masks[1]};
}

void DenseForward::pack_input(const Run& run, Rows input, int64_t block) const {
  const ProductRoutines& products = machine_.products;
  const Panel panel = input_panels_.at(inputs_.in(run.scratch), block);
  products.pack_rows(input.at(0, blocks_.begin(block)), run.images, blocks_.length(block), panel);
  const Pattern found = pattern(run, block);
  found.any = found.sparse = 0;
  if (products.depth_per_word == 1) return;  // 0 times an infinite weight is not 0

  const int steps = products.steps(blocks_.length(block));
  int64_t taken = 0;
  for (int64_t image = 0; image < run.images; ++image) {
    const Word* words = panel.words + image * panel.index_stride;
    uint64_t mask = 0;
    for (int step = 0; step < steps; ++step)
      mask |= uint64_t{std::bit_cast<uint32_t>(words[step]) != 0} << step;
    found.rows[image] = mask;
    found.any |= mask;
    taken += std::popcount(mask);
  }
  const bool cheaper = static_cast<double>(taken) < sparse_share * steps * run.images;
  found.sparse = run.images <= few_images || cheaper ? 1 : 0;
}

/// In the order of memory, for hundreds of rows whose zeros are not skipped.
void DenseForward::pack_by_rows(const Run& run, Rows input) const {
  for (int block = 0; block < blocks_.count; ++block) {
    const Pattern none = pattern(run, block);
    none.any = none.sparse = 0;
  }
  for_each_in_stretches(machine_, shape_, run.images, [&](int64_t row, int /*worker*/) {
    for (int block = 0; block < blocks_.count; ++block) {
      const Panel to = input_panels_.at(inputs_.in(run.scratch), block, row);
      Rows(to.words + 2 * to.index_stride, 0).prefetch(1, to.index_stride);
      machine_.products.pack_rows(input.at(row, blocks_.begin(block)), 1, blocks_.length(block),
                                  to);
    }
  });
}

void DenseForward::pack_weights(const float* weights, int64_t slab, int64_t block, Panel to) const {
  machine_.products.pack_transposed(
      Rows(weights, shape_.inputs).at(slabs_.begin(slab), blocks_.begin(block)),
      slabs_.length(slab), blocks_.length(block), to);
}

void DenseForward::multiply_packed(const Run& run, int64_t slab, float* sums) const {
  for (int block = 0; block < blocks_.count; ++block) {
    const int64_t index = slab * blocks_.count + block;
    const Panel next = weight_panels_.at(run.packed, index + 1);
    const int next_block = (block + 1) % blocks_.count;
    Prefetcher prefetcher;
    if (run.images <= few_images) {
      for (uint64_t mask = pattern(run, next_block).any; mask != 0; mask &= mask - 1) {
        Rows(next.words + std::countr_zero(mask) * next.step_stride, 0).prefetch(1, slabs_.size);
      }
      Rows(next.scales, 0).prefetch(1, slabs_.size);
    } else {
      prefetcher.add(next.words, weight_panels_.bytes());
      prefetcher.add(input_panels_.at(inputs_.in(run.scratch), next_block).words,
                     input_panels_.bytes() * run.images / shape_.batch);
      prefetcher.spread_over(machine_.products.total_steps(run.images, blocks_.size));
    }
    multiply(run, slab, block, weight_panels_.at(run.packed, index), sums, prefetcher);
    prefetcher.fetch_rest();
  }
}

/// `piece` counts the spans of all slabs.
void DenseForward::multiply_span(const Run& run, int64_t piece, float* sums, int worker) const {
  const int64_t slab = piece / spans_.count;
  const int64_t span = piece % spans_.count;
  Prefetcher prefetcher;
  if (const int64_t next_slab = (piece + 1) / spans_.count; next_slab < slabs_.count) {
    const int64_t next = (piece + 1) % spans_.count;
    const int64_t block = spans_.begin(next);
    prefetcher.add(
        Rows(run.weights, shape_.inputs).at(slabs_.begin(next_slab), blocks_.begin(block)),
        slabs_.length(next_slab), int64_t{spans_.length(next)} * blocks_.size);
    prefetcher.add(input_panels_.at(inputs_.in(run.scratch), block).words,
                   input_panels_.bytes() * spans_.length(next));
  }
  prefetcher.spread_over(machine_.products.total_steps(run.images, blocks_.size) *
                         spans_.length(span));

  const Panel weights = weight_panels_.at(weights_.in(run.scratch, worker), 0);
  for (int64_t block = spans_.begin(span); block < spans_.begin(span) + spans_.length(span);
       ++block) {
    pack_weights(run.weights, slab, block, weights);
    multiply(run, slab, block, weights, sums, prefetcher);
  }
}

void DenseForward::multiply(const Run& run, int64_t slab, int64_t block, Panel weights, float* sums,
                            Prefetcher& prefetcher) const {
  const Panel inputs = input_panels_.at(inputs_.in(run.scratch), block);
  if (const Pattern found = pattern(run, block); found.sparse != 0) {
    machine_.products.multiply_sparse(inputs, found.rows, run.images, weights, slabs_.length(slab),
                                      sums, slabs_.size, block > 0, prefetcher);
  } else {
    machine_.products.multiply(inputs, run.images, weights, slabs_.length(slab),
                               blocks_.length(block), sums, slabs_.size, block > 0, prefetcher);
  }
}

DenseInputGradient::DenseInputGradient(const Machine& machine, DenseShape shape)
    : machine_(machine),
      shape_(shape),
      blocks_(shape.outputs, usual_depth, machine.products.lanes),
      ranges_(shape.inputs,
              std::min(gradient_range_columns, divide_up(shape.inputs, shape.threads)),
              machine.products.slab),
      stride_(spread_stride(ranges_.size)),
      gradient_panels_(Panels::of_rows(machine.products, shape.batch, blocks_.size)),
      weight_panel_(Panels::of_columns(machine.products, machine.products.slab, blocks_.size)),
      gradients_(scratch_.add(gradient_panels_.floats() * blocks_.count)),
      staged_(scratch_.add(blocks_.size * stride_, shape.threads)),
      weights_(scratch_.add(weight_panel_.floats(), shape.threads)),
      sums_(scratch_.add(shape.batch * stride_, shape.threads)) {}

void DenseInputGradient::run(Rows output_gradient, const float* weights, Rows input_gradient,
                             int images, void* scratch) const {
  for_each_in_stretches(machine_, shape_, blocks_.count, [&](int64_t block, int /*worker*/) {
    machine_.products.pack_rows(output_gradient.at(0, blocks_.begin(block)), images,
                                blocks_.length(block),
                                gradient_panels_.at(gradients_.in(scratch), block));
  });
  machine_.pool.parallel_for(ranges_.count, [&](int64_t range, int thread) {
    const int worker = thread % shape_.threads;
    for (int block = 0; block < blocks_.count; ++block) {
      multiply_block(weights, images, range, block, scratch, worker);
    }
    machine_.pointwise.convert({{sums_.in(scratch, worker), stride_}},
                               {input_gradient.at(0, ranges_.begin(range))},
                               {1, images, ranges_.length(range)});
  });
}

void DenseInputGradient::multiply_block(const float* weights, int images, int64_t range,
                                        int64_t block, void* scratch, int worker) const {
  const ProductRoutines& products = machine_.products;
  const int columns = ranges_.length(range);
  const int depth = blocks_.length(block);
  // Rows of 4096 weights all fall into the same cache sets, so columns are packed from a copy.
  float* staged = staged_.in(scratch, worker);
  const float* corner =
      weights + int64_t{blocks_.begin(block)} * shape_.inputs + ranges_.begin(range);
  for (int64_t row = 0; row < depth; ++row) {
    std::copy_n(corner + row * shape_.inputs, columns, staged + row * stride_);
  }

  Prefetcher prefetcher;
  if (block + 1 < blocks_.count) {
    prefetcher.add(Rows(corner, shape_.inputs).at(depth), blocks_.length(block + 1), columns);
    prefetcher.add(gradient_panels_.at(gradients_.in(scratch), block + 1).words,
                   gradient_panels_.bytes());
  }
  prefetcher.spread_over(products.total_steps(images, depth) * divide_up(columns, products.slab));
  const Panel right = weight_panel_.at(weights_.in(scratch, worker), 0);
  for (int column = 0; column < columns; column += products.slab) {
    const int width = std::min(products.slab, columns - column);
    products.pack_columns({staged + column, stride_}, width, depth, right);
    products.multiply(gradient_panels_.at(gradients_.in(scratch), block), images, right, width,
                      depth, sums_.in(scratch, worker) + column, stride_, block > 0, prefetcher);
  }
}

DenseWeightGradient::DenseWeightGradient(const Machine& machine, DenseShape shape)
    : machine_(machine),
      shape_(shape),
      blocks_(shape.batch, usual_depth, 2),
      slabs_(shape.inputs, machine.products.slab, machine.products.lanes),
      spans_(slabs_.count, update_span_columns / slabs_.size),
      row_groups_(divide_up(shape.outputs, row_group)),
      stride_(spread_stride(int64_t{spans_.size} * slabs_.size)),
      input_panels_(Panels::of_columns(machine.products, slabs_.size, blocks_.size)),
      gradient_panels_(Panels::of_columns(machine.products, left_panel_rows, blocks_.size)),
      inputs_(scratch_.add(input_panels_.floats() * slabs_.count * blocks_.count)),
      gradients_(scratch_.add(gradient_panels_.floats() *
                              divide_up(shape.outputs, left_panel_rows) * blocks_.count)),
      sums_(scratch_.add(row_group * stride_, shape.threads)) {}

void DenseWeightGradient::run(Rows input, Rows output_gradient, const Target& target, int images,
                              void* scratch) const {
  const int ranges = divide_up(shape_.outputs, left_panel_rows);
  for_each_in_stretches(
      machine_, shape_, slabs_.count + ranges, [&](int64_t piece, int /*worker*/) {
        for (int block = 0; blocks_.begin(block) < images; ++block) {
          const int first = blocks_.begin(block);
          const int depth = std::min(blocks_.size, images - first);
          if (piece < slabs_.count) {
            machine_.products.pack_columns(
                input.at(first, slabs_.begin(piece)), slabs_.length(piece), depth,
                input_panels_.at(inputs_.in(scratch), piece * blocks_.count + block));
          } else {
            const auto range = static_cast<int>(piece - slabs_.count);
            const int output = range * left_panel_rows;
            machine_.products.pack_columns(
                output_gradient.at(first, output),
                std::min(left_panel_rows, shape_.outputs - output), depth,
                gradient_panels_.at(gradients_.in(scratch), range * blocks_.count + block));
          }
        }
      });
  for_each_in_stretches(
      machine_, shape_, int64_t{spans_.count} * row_groups_,
      [&](int64_t tile, int worker) { run_tile(target, images, tile, scratch, worker); });
}

/// A tile is one group of rows over one span. Tiles go down the rows, so the span's inputs stay in
/// L2.
void DenseWeightGradient::run_tile(const Target& target, int images, int64_t tile, void* scratch,
                                   int worker) const {
  const ProductRoutines& products = machine_.products;
  const int64_t span = tile / row_groups_;
  const auto output = static_cast<int>(tile % row_groups_ * row_group);
  const int rows = std::min(row_group, shape_.outputs - output);
  const int first_column = slabs_.begin(spans_.begin(span));
  const int columns = std::min(spans_.length(span) * slabs_.size, shape_.inputs - first_column);
  const int64_t corner = int64_t{output} * shape_.inputs + first_column;

  Prefetcher prefetcher;
  for (const float* tensor : {target.gradient, target.velocity, target.weights}) {
    if (tensor != nullptr) prefetcher.add(Rows(tensor + corner, shape_.inputs), rows, columns);
  }
  prefetcher.spread_over(products.total_steps(rows, images) * spans_.length(span));
  float* sums = sums_.in(scratch, worker);
  for (int64_t slab = spans_.begin(span); slab < spans_.begin(span) + spans_.length(span); ++slab) {
    for (int block = 0; blocks_.begin(block) < images; ++block) {
      const Panel left = gradient_panels_.at(gradients_.in(scratch),
                                             output / left_panel_rows * blocks_.count + block,
                                             output % left_panel_rows);
      products.multiply(left, rows,
                        input_panels_.at(inputs_.in(scratch), slab * blocks_.count + block),
                        slabs_.length(slab), std::min(blocks_.size, images - blocks_.begin(block)),
                        sums + slabs_.begin(slab) - first_column, stride_, block > 0, prefetcher);
    }
  }
  prefetcher.fetch_rest();  // a small batch has too few steps
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = corner + row * shape_.inputs;
    if (target.gradient != nullptr) {
      std::copy_n(sums + row * stride_, columns, target.gradient + place);
    } else {
      machine_.pointwise.update(sums + row * stride_, target.velocity + place,
                                target.weights + place, columns, target.step);
    }
  }
}

}  // namespace rectifier::backend::cpu
