#include "backend/cpu/product_choice.h"

#include <limits>

#include "backend/cpu/costs.h"
#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {
namespace {

/// The second of `operations`, if it is an Op.
template <class Op>
const Op* next_as(std::span<const Operation> operations) {
  return operations.size() > 1 ? std::get_if<Op>(&operations[1]) : nullptr;
}

}  // namespace

ProductChoice::ProductChoice(const Machine& machine, const Settings& settings)
    : machine_(machine), settings_(settings), direct_(direct_abilities()) {}

KernelPointer ProductChoice::make_kernel(const Program& program,
                                         std::span<const Operation> operations) {
  if (const auto* tail = std::get_if<TailBackward>(&operations.front())) {
    return make_pool_gradient(program, *tail, next_as<WeightGradient>(operations));
  }
  const auto op = ProductPass::of(operations.front());
  if (!op) return nullptr;
  if (op->product.kind == ProductKind::convolution)
    return make_convolution(program, *op, operations);
  if (op->product.kind == ProductKind::local) return make_local(machine_, program, *op);
  const auto* update = next_as<Update>(operations);
  const bool fuses = update != nullptr && update->gradient == op->weights &&
                     !program.tensors[op->weights].persistent && update->rule == Rule::momentum &&
                     update->clip_factor == no_tensor;
  return make_dense(machine_, program, *op, fuses ? update : nullptr);
}

KernelPointer ProductChoice::make_pool_gradient(const Program& program, const TailBackward& op,
                                                const WeightGradient* next) const {
  // A weight gradient that comes straight after has no input gradient beside it.
  if (next == nullptr || next->output_gradient != op.input_gradient || !op.tail.max_pools() ||
      op.tail.pool->pad > 0 || op.tail.saved == Saved::input ||
      next->product.kind != ProductKind::convolution || next->product.stride != 1 ||
      next->product.groups != 1) {
    return nullptr;
  }
  const ProductPass dense = *ProductPass::of(*next);
  const double dense_cost =
      choose_method(program, dense, [](const TileRoutines&) { return false; }).cost +
      extra_pass_cost(machine_, dense, program.batch);
  if (sparse_cost(machine_, next->product, op.tail.output, program.batch) >= dense_cost)
    return nullptr;
  return make_sparse_gradient(machine_, program, op, *next);
}

KernelPointer ProductChoice::make_convolution(const Program& program, const ProductPass& op,
                                              std::span<const Operation> operations) const {
  const auto* tail = next_as<TailForward>(operations);
  if (op.pass != Pass::forward ||
      (tail != nullptr && (tail->input != op.output || tail->addend != no_tensor)))
    tail = nullptr;
  const auto* gradient = next_as<TailBackward>(operations);
  const bool takes_gradient = op.pass == Pass::input_gradient && gradient != nullptr &&
                              gradient->output_gradient == op.input &&
                              gradient->tail.input == op.product.input &&
                              gradient->tail.elementwise() && !gradient->tail.dropout &&
                              gradient->other_gradient == no_tensor;
  const auto fuses = [&](const TileRoutines& tile) {
    return takes_gradient || (tail != nullptr && winograd_fuses(tile, tail->tail));
  };

  const TileRoutines* best = choose_method(program, op, fuses).tile;
  if (best == nullptr) return make_direct(machine_, program, op);
  if (op.pass == Pass::weight_gradient)
    return make_winograd_weight_gradient(machine_, program, op, *best);
  return make_winograd_convolution(machine_, program, op, *best, fuses(*best) ? tail : nullptr,
                                   takes_gradient ? gradient : nullptr);
}

ProductChoice::Method ProductChoice::choose_method(
    const Program& program, const ProductPass& op,
    FunctionRef<bool(const TileRoutines&)> fuses) const {
  Method best{nullptr, settings_.winograd == Winograd::always
                           ? std::numeric_limits<double>::infinity()
                           : direct_cost(machine_, direct_, op, program.batch)};
  for (const TileRoutines& tile : machine_.tiles) {
    if (!can_use(tile, op.product)) continue;
    const double cost = winograd_cost(machine_, tile, op, program.batch, program.training) -
                        (fuses(tile) ? extra_pass_cost(machine_, op, program.batch) : 0);
    if (cost < best.cost) best = {&tile, cost};
  }
  return best;
}

bool ProductChoice::can_use(const TileRoutines& tile, const Product& product) const {
  return settings_.winograd != Winograd::never && product.stride == 1 &&
         product.kernel == tile.taps && product.pad < product.kernel &&
         (settings_.tile_outputs == 0 || settings_.tile_outputs == tile.outputs);
}

}  // namespace rectifier::backend::cpu
