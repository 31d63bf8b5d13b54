#include "backend/cuda/hopper/schedule.h"

#include <gtest/gtest.h>

#include <set>

#include "backend/reference/reference.h"
#include "base/random.h"

// The tensor copy engine and the tensor cores have no host form. What is checked here is all that
// they are told: plain loops follow a Problem as PTX says that the hardware does.
namespace rectifier::backend::cuda::hopper {
namespace {

using Numbers = std::vector<double>;

double element(const Numbers& tensor, const Axes& axes, const std::array<int64_t, 4>& at) {
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (at.at(axis) < 0 || at.at(axis) >= axes.sizes.at(axis)) return 0;
  }
  return tensor.at(at[0] + at[1] * axes.strides[0] + at[2] * axes.strides[1] +
                   at[3] * axes.strides[2]);
}

double under_tap(const Problem& problem, const Numbers& source, int position, int tap,
                 int channel) {
  const WindowShape& window = problem.window;
  const int dx = tap % window.width;
  const auto [image, row, column] =
      problem.positions.raster.place(window.slides ? position + dx : position);
  return element(source, problem.source,
                 {channel, column * window.stride - window.pad + (window.slides ? 0 : dx),
                  row * window.stride - window.pad + tap / window.width, image});
}

/// `tensors` are the input, the weights and the output, or their gradients.
Numbers follow(const Problem& problem, const std::array<Numbers, 3>& tensors) {
  const Pass pass = problem.operation.pass;
  const Numbers& source = tensors[pass == Pass::input_gradient ? 2 : 0];
  const Numbers& boxes = tensors[problem.for_weights() ? 2 : 1];
  const Axes axes = problem.boxes();
  Numbers result(tensors.at(problem.operation.result()).size());
  for (int position = 0; position < problem.positions.count; ++position) {
    const int pixel = problem.positions.result_pixel(position);
    for (int channel = 0; channel < problem.map.channels && pixel >= 0; ++channel) {
      const int group = channel / problem.width();
      const int column = channel % problem.width();
      for (int term = 0; term < problem.taps() * problem.depth; ++term) {
        const int tap = term / problem.depth;
        const int deep = term % problem.depth;
        const double left = under_tap(problem, source, position, tap, group * problem.depth + deep);
        if (pass == Pass::weight_gradient) {
          result.at(channel * problem.taps() * problem.depth + term) +=
              left * element(boxes, axes, {column, group, position, 0});
        } else {
          result.at(pixel * problem.map.channels + channel) +=
              left * (pass == Pass::forward
                          ? element(boxes, axes, {deep, tap, column, group})
                          : element(boxes, axes, {column, problem.taps() - 1 - tap, deep, group}));
        }
      }
    }
  }
  return result;
}

Product random_convolution(RandomStream& random, int most_side, int most_vectors) {
  const auto from = [&](int least, int most) {
    return least + static_cast<int>(random.below(most - least + 1));
  };
  Product product{.kernel = from(1, 5), .stride = from(0, 3) == 0 ? 2 : 1, .groups = from(1, 2)};
  product.pad = from(0, 1) * from(0, product.kernel - 1);
  product.input = {from(5, most_side), from(5, most_side),
                   8 * product.groups * from(1, most_vectors)};
  const auto side = [&](int length) {
    return (length + 2 * product.pad - product.kernel) / product.stride + 1;
  };
  product.output = {side(product.input.height), side(product.input.width),
                    8 * product.groups * from(1, most_vectors)};
  return product;
}

std::vector<Operation> passes_of(const Product& product) {
  std::vector<Operation> passes{ProductForward{product, 0, 1, 2}, WeightGradient{product, 0, 2, 1}};
  if (product.stride == 1) passes.emplace_back(InputGradient{product, 2, 1, 0});
  return passes;
}

TEST(HopperProblem, EveryFormIsTheReferenceConvolution) {
  constexpr int images = 2;
  const std::vector<Sample> samples(images);
  RandomStream random(3, Purpose::synthetic, 0);
  std::set<Form> seen;
  for (int round = 0; round < 16; ++round) {
    const Product product = random_convolution(random, 6, 1);
    const Program program{.tensors = {{"x", ElementType::f64, product.input.elements(), true},
                                      {"w", ElementType::f64, product.weight_count()},
                                      {"y", ElementType::f64, product.output.elements(), true}},
                          .batch = images};
    std::array<Numbers, 3> tensors;
    for (TensorId id = 0; id < 3; ++id) {
      tensors.at(id).resize(program.elements(id, images));
      for (double& value : tensors.at(id)) value = random.below(7) - 3.0;
    }
    for (const Operation& operation : passes_of(product)) {
      auto expected = tensors;
      const std::array<void*, 3> at{expected[0].data(), expected[1].data(), expected[2].data()};
      reference::execute(program, operation, {at}, {.samples = samples});
      const ProductPass pass = ProductPass::of(operation).value();
      std::set<Form> forms;
      for (const Schedule& schedule : schedules(pass, Runs(images), 132)) {
        if (!forms.insert(schedule.problem.form).second) continue;
        EXPECT_EQ(follow(schedule.problem, tensors), expected.at(pass.result()))
            << describe(operation) << " by " << schedule.name();
      }
      seen.merge(forms);
    }
  }
  EXPECT_EQ(seen.size(), 3);
}

void expect_sound(const Schedule& schedule, int processors) {
  const Problem& problem = schedule.problem;
  const Tile tile = tiles.at(schedule.tile);
  const Ring& ring = schedule.ring;
  const int window_slots = ring.window_bytes / ring.window_slot_bytes;
  const int box_slots = ring.box_bytes / box_slot_bytes(problem.operation.pass, tile);
  EXPECT_LE(ring.window_bytes + ring.box_bytes, ring_bytes(problem.operation.pass, tile));
  EXPECT_GE(ring.window_slot_bytes, (tile.rows + problem.slide() - 1) * row_bytes);
  // When a round is fetched, the last round that read its slots must have ended.
  EXPECT_LE(ring.stages, (window_slots - 1) * problem.slide() + 1);
  EXPECT_EQ(box_slots, ring.keeps_boxes ? problem.rounds() : ring.stages);

  EXPECT_LE(schedule.clusters * schedule.cluster, processors);
  EXPECT_LE(schedule.clusters, schedule.items);
  EXPECT_GE(schedule.row_tiles * schedule.cluster * tile.rows, problem.rows());
  EXPECT_GE(schedule.column_tiles * tile.columns, problem.width());
  EXPECT_EQ(divide_up(problem.rounds(), schedule.rounds_per_split), schedule.splits);
  if (problem.for_weights()) return;
  EXPECT_EQ(divide_up(problem.positions.count, problem.run_rows), problem.runs);
  EXPECT_EQ(schedule.items,
            problem.runs * schedule.row_tiles * problem.groups() * schedule.column_tiles);
  EXPECT_EQ(schedule.clusters % (problem.groups() * schedule.column_tiles), 0);
}

TEST(HopperSchedule, FitsTheGpuAndCoversTheProblem) {
  RandomStream random(4, Purpose::synthetic, 0);
  for (int round = 0; round < 150; ++round) {
    const int processors = round % 2 == 0 ? 132 : 114;
    for (const Operation& operation : passes_of(random_convolution(random, 120, 64))) {
      const ProductPass pass = ProductPass::of(operation).value();
      const Runs batch(1 + round, pass.pass == Pass::weight_gradient ? 0 : round % 3 * 16);
      const auto found = schedules(pass, batch, processors);
      EXPECT_FALSE(found.empty()) << describe(operation);
      for (const Schedule& schedule : found) {
        SCOPED_TRACE(describe(operation) + " by " + schedule.name());
        expect_sound(schedule, processors);
        const auto named_so = [&](const Schedule& other) {
          return other.name().starts_with(schedule.name());
        };
        if (round < 10) {
          EXPECT_EQ(std::ranges::count_if(found, named_so), 1);
        }
      }
    }
  }
}

}  // namespace
}  // namespace rectifier::backend::cuda::hopper
