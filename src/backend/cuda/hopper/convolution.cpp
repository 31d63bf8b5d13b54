#include "backend/cuda/hopper/convolution.h"

#include <algorithm>
#include <optional>

#include "backend/cuda/hopper/arguments.h"
#include "backend/cuda/hopper/schedule.h"
#include "backend/cuda/hopper/tensor_maps.h"
#include "backend/cuda/kernels/jobs.h"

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
          .result_channels = problem.map.channels,
          .runs = problem.runs,
          .run_rows = problem.run_rows};
}

/// The operations after a pass that its kernel takes, or begins.
struct Sequel {
  Epilogue epilogue = Epilogue::nothing;
  std::optional<TailForward> tail;
  std::optional<Moments> moments;
  std::optional<TailBackward> tail_gradient;
  std::optional<NormGradient> norm_gradient;  ///< never with tail_gradient

  size_t operation_count() const {
    if (norm_gradient) return norm_gradient->operation_count();
    return epilogue == Epilogue::nothing ? 0 : 1;
  }
  int group() const {
    if (norm_gradient) return norm_gradient->norm.norm.group;
    return moments ? moments->norm.group : 0;
  }
};

bool is_rectifier(const Tail& tail) {
  return tail.elementwise() && !tail.dropout && tail.saved != Saved::input &&
         ActivationSpec::curve_of(tail) == Curve::rectifier;
}

Sequel forward_sequel(const Program& program, TensorId result, std::span<const Operation> later) {
  if (const auto* next = operation_at<Moments>(later, 0);
      next != nullptr && next->input == result) {
    return {.epilogue = Epilogue::moments, .moments = *next};
  }
  const auto* next = operation_at<TailForward>(later, 0);
  if (next == nullptr || next->input != result || !is_rectifier(next->tail) ||
      !has_one_reader(program, result)) {
    return {};
  }
  if (next->addend == no_tensor) return {.epilogue = Epilogue::rectifier, .tail = *next};
  return has_fixed_slope(next->tail) ? Sequel{.epilogue = Epilogue::addend, .tail = *next}
                                     : Sequel{};
}

Sequel backward_sequel(const Program& program, const ProductPass& pass,
                       std::span<const Operation> later) {
  const auto* next = operation_at<TailBackward>(later, 0);
  if (next == nullptr || next->output_gradient != pass.result() || !is_rectifier(next->tail) ||
      next->tail.input != pass.product.input || next->input_gradient == no_tensor ||
      !has_one_reader(program, pass.result())) {
    return {};
  }
  if (const auto gradient = NormGradient::of(program, later)) {
    if (gradient->norm.input_gradient == no_tensor) return {};
    const bool saved = gradient->branches == Branches::saved;
    return {.epilogue = saved ? Epilogue::saved_gate : Epilogue::recomputed_gate,
            .norm_gradient = gradient};
  }
  if (next->other_gradient != no_tensor) {
    if (!has_fixed_slope(next->tail)) return {};
    return {.epilogue = Epilogue::saved_gate, .tail_gradient = *next};
  }
  if (next->saved == no_tensor) return {};
  return {.epilogue = Epilogue::rectifier, .tail_gradient = *next};
}

Sequel sequel_of(const Program& program, const ProductPass& pass,
                 std::span<const Operation> operations) {
  const auto later = operations.subspan(1);
  if (pass.pass == Pass::forward) return forward_sequel(program, pass.result(), later);
  return pass.pass == Pass::input_gradient ? backward_sequel(program, pass, later) : Sequel{};
}

void prepare_epilogue(const Sequel& sequel, const Frame& frame, Arguments& arguments) {
  arguments.epilogue = sequel.epilogue;
  if (const auto& op = sequel.tail) {
    arguments.result = frame.at<Bf16>(op->output);
    arguments.activation = {op->tail, frame};
    arguments.gate.maps = {{frame.at(op->addend)}};
  }
  if (const auto& op = sequel.tail_gradient) {
    arguments.result = frame.at<Bf16>(op->input_gradient);
    arguments.activation = {op->tail, frame};
    arguments.gate.slope = arguments.activation.slope;
    arguments.gate.maps =
        sequel.epilogue == Epilogue::rectifier
            ? SideMaps{{frame.at(op->saved)}}
            : SideMaps{{nullptr, frame.at(op->saved), frame.at(op->other_gradient)}};
  }
  if (const auto& gradient = sequel.norm_gradient) {
    arguments.result = static_cast<Bf16*>(gradient->gated(frame));
    arguments.gate = gradient->gate(frame);
  }
}

/// What is left to do with the `rows` rows of sums that the epilogue leaves for each run.
Job job_after(const Target& target, const Sequel& sequel, int rows, int channels) {
  if (sequel.moments) return moments_from_sums(target, *sequel.moments, rows);
  if (sequel.norm_gradient) return gradient_from_sums(target, *sequel.norm_gradient, rows);
  if (!sequel.tail_gradient) return {};
  const auto enqueue = [=, tail = *sequel.tail_gradient](const Queue& queue, const Frame& frame) {
    finish_sums(queue, {static_cast<float*>(frame.scratch), rows, channels}, tail, frame);
  };
  return {.enqueue = enqueue, .scratch_bytes = PartialSums::bytes(rows, channels)};
}

/// The forward pass or the input gradient.
Job pixel_job(const Target& target, const Schedule& schedule, const Sequel& sequel) {
  const Problem& problem = schedule.problem;
  const int channels = problem.map.channels;
  const int rows =
      schedule.clusters / (problem.groups() * schedule.column_tiles) * schedule.cluster;
  const Job after = job_after(target, sequel, rows, channels);
  const auto launch = problem.operation.pass == Pass::forward
                          ? launch_convolution<Pass::forward>
                          : launch_convolution<Pass::input_gradient>;
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    Arguments arguments = arguments_for(schedule, frame);
    arguments.result = frame.at<Bf16>(schedule.problem.operation.result());
    arguments.step = queue.step;
    arguments.run_blocks = rows;
    arguments.partial = {static_cast<float*>(frame.scratch), rows * arguments.runs, channels};
    prepare_epilogue(sequel, frame, arguments);
    launch(queue, schedule.tile, schedule.clusters, arguments);
    if (after.enqueue) after.enqueue(queue, frame);
  };
  return {.enqueue = enqueue, .scratch_bytes = after.scratch_bytes};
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

}  // namespace

size_t operations_taken(const Target& target, std::span<const Operation> operations) {
  const std::optional<ProductPass> pass = ProductPass::of(operations.front());
  if (!pass || !suits(target.program, *pass)) return 0;
  return 1 + sequel_of(target.program, *pass, operations).operation_count();
}

std::vector<Job> convolution_jobs(const Target& target, std::span<const Operation> operations,
                                  std::string_view wanted) {
  const std::optional<ProductPass> pass = ProductPass::of(operations.front());
  if (!pass) return {};
  const Sequel sequel = sequel_of(target.program, *pass, operations);
  const Runs batch(target.program.batch, sequel.group());
  std::vector<Job> jobs;
  for (const Schedule& schedule : schedules(*pass, batch, target.processors)) {
    if (!schedule.name().starts_with(wanted)) continue;
    jobs.push_back(schedule.problem.for_weights() ? weight_gradient_job(schedule)
                                                  : pixel_job(target, schedule, sequel));
    jobs.back().name = schedule.name();
    jobs.back().operation_count = operations.size();
    if (jobs.size() == shortlist) break;
  }
  return jobs;
}

}  // namespace rectifier::backend::cuda::hopper
