#include "backend/cuda/hopper/convolution.h"

#include <algorithm>
#include <optional>

#include "backend/cuda/hopper/arguments.h"
#include "backend/cuda/hopper/schedule.h"
#include "backend/cuda/hopper/tensor_maps.h"

namespace rectifier::backend::cuda::hopper {
namespace {

constexpr size_t shortlist = 6;

Arguments arguments_for(const Schedule& schedule, const Frame& frame) {
  const Problem& problem = schedule.problem;
  const ProductPass& pass = problem.operation;
  const Tile tile = tiles.at(schedule.tile);
  const TensorId source = pass.pass == Pass::input_gradient ? pass.output : pass.input;
  const TensorId boxes = problem.for_weights() ? pass.output : pass.weights;
  const int box_rows = pass.pass == Pass::forward ? tile.columns : unit;
  return {.windows = window_map(frame.at(source), problem.source, problem.window,
                                problem.for_weights() ? unit : tile.rows + problem.slide() - 1),
          .boxes = box_map(frame.at(boxes), problem.boxes(), box_rows / schedule.cluster),
          .positions = problem.positions,
          .stride = problem.window.stride,
          .pad = problem.window.pad,
          .taps = problem.taps(),
          .tap_columns = Divisor(problem.window.width),
          .slide = problem.slide(),
          .depth = problem.depth,
          .depth_units = Divisor(divide_up(problem.depth, unit)),
          .width = problem.width(),
          .cluster = schedule.cluster,
          .items = schedule.items,
          .column_tiles = Divisor(schedule.column_tiles),
          .columns = Divisor(int64_t{problem.groups()} * schedule.column_tiles),
          .row_tiles = Divisor(schedule.row_tiles),
          .rounds = problem.rounds(),
          .rounds_per_split = schedule.rounds_per_split,
          .ring = schedule.ring,
          .result_channels = problem.map.channels};
}

template <class Tail>
std::optional<Tail> tail_of(std::span<const Operation> operations) {
  const auto* tail = operation_at<Tail>(operations, 1);
  return tail == nullptr ? std::nullopt : std::optional(*tail);
}

Job forward_job(const Schedule& schedule, const std::optional<TailForward>& tail) {
  return {.enqueue = [=](const Queue& queue, const Frame& frame) {
    Arguments arguments = arguments_for(schedule, frame);
    arguments.result = frame.at<Bf16>(tail ? tail->output : schedule.problem.operation.output);
    arguments.activates = tail.has_value();
    if (tail) arguments.activation = {tail->tail, frame};
    launch_convolution<Pass::forward>(queue, schedule.tile, schedule.clusters, arguments);
  }};
}

Job input_gradient_job(const Schedule& schedule, const std::optional<TailBackward>& tail) {
  const int channels = schedule.problem.map.channels;
  const int rows =
      schedule.clusters / (schedule.problem.groups() * schedule.column_tiles) * schedule.cluster;
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    Arguments arguments = arguments_for(schedule, frame);
    arguments.result =
        frame.at<Bf16>(tail ? tail->input_gradient : schedule.problem.operation.input);
    if (tail) {
      arguments.activates = true;
      arguments.activation = {tail->tail, frame};
      arguments.saved = frame.at<Bf16>(tail->saved);
      arguments.partial = {static_cast<float*>(frame.scratch), rows, channels};
    }
    launch_convolution<Pass::input_gradient>(queue, schedule.tile, schedule.clusters, arguments);
    if (tail) finish_sums(queue, arguments.partial, *tail, frame);
  };
  return {.enqueue = enqueue, .scratch_bytes = tail ? PartialSums::bytes(rows, channels) : 0};
}

Job weight_gradient_job(const Schedule& schedule) {
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    auto* gradient = frame.at<float>(schedule.problem.operation.weights);
    Arguments arguments = arguments_for(schedule, frame);
    arguments.weight_count = schedule.problem.operation.product.weight_count();
    arguments.gradients = schedule.splits > 1 ? static_cast<float*>(frame.scratch) : gradient;
    launch_convolution<Pass::weight_gradient>(queue, schedule.tile, schedule.clusters, arguments);
    if (schedule.splits == 1) return;
    sum_rows(queue, arguments.gradients, schedule.splits, static_cast<int>(arguments.weight_count),
             gradient);
  };
  return {.enqueue = enqueue, .scratch_bytes = schedule.split_bytes()};
}

/// The limits are those of tensor maps: strides of 16 bytes, corners within a byte, steps up to 8.
bool suits(const Program& program, const ProductPass& pass) {
  const Product& product = pass.product;
  const bool invertible = product.stride == 1 && product.pad < product.kernel;
  return product.kind == ProductKind::convolution &&
         program.type(pass.input) == ElementType::bf16 && has_whole_vectors(product) &&
         product.kernel < 64 && product.pad < 64 && product.stride <= 8 &&
         product.weight_count() <= INT32_MAX &&
         (product.input.pixels() + product.output.pixels()) * program.batch <= INT32_MAX / 2 &&
         (pass.pass != Pass::input_gradient || invertible);
}

bool is_rectifier(const Tail& tail) {
  return tail.elementwise() && !tail.dropout && tail.saved != Saved::input &&
         ActivationSpec::curve_of(tail) == Curve::rectifier;
}

int64_t count_readers(const Program& program, TensorId tensor) {
  return std::ranges::count_if(program.operations, [&](const Operation& operation) {
    return std::ranges::count(reads(operation), tensor) > 0;
  });
}

}  // namespace

size_t operations_taken(const Target& target, std::span<const Operation> operations) {
  const std::optional<ProductPass> pass = ProductPass::of(operations.front());
  if (!pass || !suits(target.program, *pass)) return 0;
  if (count_readers(target.program, pass->result()) != 1) return 1;
  if (const auto* next = operation_at<TailForward>(operations, 1)) {
    if (next->input == pass->result() && is_rectifier(next->tail)) return 2;
  }
  if (const auto* next = operation_at<TailBackward>(operations, 1)) {
    const bool fits = next->output_gradient == pass->result() && is_rectifier(next->tail) &&
                      next->tail.input == pass->product.input && next->saved != no_tensor &&
                      next->input_gradient != no_tensor;
    if (fits) return 2;
  }
  return 1;
}

std::vector<Job> convolution_jobs(const Target& target, std::span<const Operation> operations,
                                  std::string_view wanted) {
  const std::optional<ProductPass> pass = ProductPass::of(operations.front());
  if (!pass) return {};
  std::vector<Job> jobs;
  for (const Schedule& schedule : schedules(*pass, target.program.batch, target.processors)) {
    if (!schedule.name().starts_with(wanted)) continue;
    if (pass->pass == Pass::forward) {
      jobs.push_back(forward_job(schedule, tail_of<TailForward>(operations)));
    } else if (pass->pass == Pass::input_gradient) {
      jobs.push_back(input_gradient_job(schedule, tail_of<TailBackward>(operations)));
    } else {
      jobs.push_back(weight_gradient_job(schedule));
    }
    jobs.back().name = schedule.name();
    jobs.back().operation_count = operations.size();
    if (jobs.size() == shortlist) break;
  }
  return jobs;
}

}  // namespace rectifier::backend::cuda::hopper
