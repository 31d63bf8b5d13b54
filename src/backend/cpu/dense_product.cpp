#include "backend/cpu/dense_product.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"

namespace rectifier::backend::cpu {
namespace {

// How much of a row of weights is fetched in one run. Memory is slow on runs under a kilobyte.
constexpr int forward_span_columns = 512;
constexpr int gradient_range_columns = 256;
constexpr int update_span_columns = 1024;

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

}  // namespace

DenseForward::DenseForward(const Machine& machine, DenseShape shape)
    : machine_(machine),
      shape_(shape),
      blocks_(shape.inputs, usual_depth * machine.products.depth_per_word, machine.products.lanes),
      spans_(blocks_.count, forward_span_columns / blocks_.size),
      ranges_(shape.outputs, left_panel_rows, row_group),
      columns_(shape.batch <= machine.products.slab ? machine.padded(shape.batch)
                                                    : round_up(shape.batch, machine.products.slab)),
      weight_panels_(Panels::of_rows(machine.products, ranges_.size, blocks_.size)),
      image_rows_(Panels::of_rows(machine.products, machine.products.slab, blocks_.size)),
      input_panels_(Panels::of_columns(machine.products, std::min(columns_, machine.products.slab),
                                       blocks_.size)),
      inputs_(scratch_.add(input_panels_.floats() * blocks_.count *
                           divide_up(columns_, machine.products.slab))),
      staged_(scratch_.add(image_rows_.floats(), shape.threads)),
      weights_(scratch_.add(weight_panels_.floats(), shape.threads)),
      sums_(scratch_.add(int64_t{ranges_.size} * std::max(columns_, machine.products.lanes *
                                                                        machine.products.lanes / 4),
                         shape.threads)),
      transposed_(scratch_.add(int64_t{ranges_.size} * columns_, shape.threads)) {}

void DenseForward::run(Rows input, const float* weights, Rows output, int images,
                       void* scratch) const {
  if (images <= machine_.products.lanes / 4)
    return run_few(input, weights, output, images, scratch);
  const Parts slabs(images, machine_.products.slab, machine_.products.lanes);
  for_each_in_stretches(machine_, shape_, blocks_.count, [&](int64_t block, int worker) {
    pack_input(input, slabs, block, scratch, worker);
  });
  for_each_in_stretches(machine_, shape_, ranges_.count, [&](int64_t range, int worker) {
    for (int span = 0; span < spans_.count; ++span) {
      multiply_span(weights, slabs, range * spans_.count + span, scratch, worker);
    }
    float* transposed = transposed_.in(scratch, worker);
    const int outputs = ranges_.length(range);
    transpose(sums_.in(scratch, worker), outputs, images, columns_, transposed, outputs);
    machine_.pointwise.convert({{transposed, outputs}}, {output.at(0, ranges_.begin(range))},
                               {1, images, outputs});
  });
}

/// With so few images the vectors lie along the inputs instead.
void DenseForward::run_few(Rows input, const float* weights, Rows output, int images,
                           void* scratch) const {
  const ProductRoutines& products = machine_.products;
  const int64_t lanes = products.lanes;
  const Panels inputs = Panels::of_rows(products, images, blocks_.size);
  for (int block = 0; block < blocks_.count; ++block) {
    products.pack_rows(input.at(0, blocks_.begin(block)), images, blocks_.length(block),
                       inputs.at(inputs_.in(scratch), block), 1);
  }
  for_each_in_stretches(machine_, shape_, ranges_.count, [&](int64_t range, int worker) {
    float* sums = sums_.in(scratch, worker);
    const int outputs = ranges_.length(range);
    for (int block = 0; block < blocks_.count; ++block) {
      const Panel left = weight_panel(weights, range, block, scratch, worker);
      for (int image = 0; image < images; ++image) {
        products.multiply_vector(left, outputs, inputs.at(inputs_.in(scratch), block, image),
                                 blocks_.length(block), sums + image * lanes * outputs, block > 0);
      }
    }
    float* totals = transposed_.in(scratch, worker);
    for (int i = 0; i < images * outputs; ++i, sums += lanes)
      totals[i] = std::accumulate(sums, sums + lanes, 0.0F);
    machine_.pointwise.convert({{totals, outputs}}, {output.at(0, ranges_.begin(range))},
                               {1, images, outputs});
  });
}

Panel DenseForward::weight_panel(const float* weights, int64_t range, int64_t block, void* scratch,
                                 int worker) const {
  if (packed_valid_) return weight_panels_.at(packed(), range * blocks_.count + block);
  return pack_weights(weights, range, block, weights_.in(scratch, worker), 0);
}

void DenseForward::pack_input(Rows input, const Parts& slabs, int64_t block, void* scratch,
                              int worker) const {
  const ProductRoutines& products = machine_.products;
  const Panel staged = image_rows_.at(staged_.in(scratch, worker), 0);
  for (int slab = 0; slab < slabs.count; ++slab) {
    const Panel panel = input_panels_.at(inputs_.in(scratch), block * slabs.count + slab);
    std::fill_n(panel.words, input_panels_.floats(), 0.0F);
    products.pack_rows(input.at(slabs.begin(slab), blocks_.begin(block)), slabs.length(slab),
                       blocks_.length(block), {staged.words, panel.scales, staged.index_stride}, 1);
    transpose(staged.words, slabs.length(slab), products.steps(blocks_.length(block)),
              staged.index_stride, panel.words, panel.step_stride);
  }
}

Panel DenseForward::pack_weights(const float* weights, int64_t range, int64_t block, float* memory,
                                 int64_t panel) const {
  const Panel packed = weight_panels_.at(memory, panel);
  machine_.products.pack_rows(
      Rows(weights, shape_.inputs).at(ranges_.begin(range), blocks_.begin(block)),
      ranges_.length(range), blocks_.length(block), packed, 1);
  return packed;
}

/// `piece` counts the spans of all ranges.
void DenseForward::multiply_span(const float* weights, const Parts& slabs, int64_t piece,
                                 void* scratch, int worker) const {
  const ProductRoutines& products = machine_.products;
  const int64_t range = piece / spans_.count;
  const int64_t span = piece % spans_.count;

  Prefetcher prefetcher;
  if (const int64_t next_range = (piece + 1) / spans_.count; next_range < ranges_.count) {
    const int64_t next = (piece + 1) % spans_.count;
    const int64_t block = spans_.begin(next);
    if (packed_valid_) {
      prefetcher.add(weight_panels_.at(packed(), next_range * blocks_.count + block).words,
                     spans_.length(next) * weight_panels_.bytes());
    } else {
      prefetcher.add(
          Rows(weights, shape_.inputs).at(ranges_.begin(next_range), blocks_.begin(block)),
          ranges_.length(next_range), int64_t{spans_.length(next)} * blocks_.size);
    }
    prefetcher.add(input_panels_.at(inputs_.in(scratch), block * slabs.count).words,
                   input_panels_.bytes() * spans_.length(next) * slabs.count);
  }
  prefetcher.spread_over(products.ticks(ranges_.length(range), blocks_.size) * spans_.length(span) *
                         slabs.count);

  for (int64_t block = spans_.begin(span); block < spans_.begin(span) + spans_.length(span);
       ++block) {
    const Panel left = weight_panel(weights, range, block, scratch, worker);
    for (int slab = 0; slab < slabs.count; ++slab) {
      products.multiply(left, ranges_.length(range),
                        input_panels_.at(inputs_.in(scratch), block * slabs.count + slab),
                        slabs.length(slab), blocks_.length(block),
                        sums_.in(scratch, worker) + slabs.begin(slab), columns_, block > 0,
                        prefetcher);
    }
  }
}

void DenseForward::keep_packed(const float* weights) {
  if (!packed_) packed_ = allocate_pages(weight_panels_.bytes() * ranges_.count * blocks_.count);
  machine_.pool.parallel_for(ranges_.count, [&](int64_t range, int /*worker*/) {
    for (int block = 0; block < blocks_.count; ++block) {
      pack_weights(weights, range, block, packed(), range * blocks_.count + block);
    }
  });
  packed_valid_ = true;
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
                                gradient_panels_.at(gradients_.in(scratch), block), 1);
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
  prefetcher.spread_over(products.ticks(images, depth) * divide_up(columns, products.slab));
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
  prefetcher.spread_over(products.ticks(rows, images) * spans_.length(span));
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
