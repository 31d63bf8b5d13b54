#pragma once

#include <span>

#include "backend/cpu/cpu.h"
#include "backend/cpu/direct.h"

namespace rectifier::backend::cpu {

/// Chooses each product's method, and what is fused with it.
class ProductChoice {
 public:
  ProductChoice(const Machine& machine, const Settings& settings);

  InputForm input_form(const Product& first) const { return {.fold = first.stride > 1}; }
  /// Null unless `operations` start with a product, or with an operation that is fused into one.
  KernelPointer make_kernel(const Program& program, std::span<const Operation> operations);

 private:
  /// A convolution by Winograd's method, or directly if there is no tile.
  struct Method {
    const TileRoutines* tile;
    double cost;
  };

  KernelPointer make_pool_gradient(const Program& program, const TailBackward& op,
                                   const WeightGradient* next) const;
  KernelPointer make_convolution(const Program& program, const ProductPass& op,
                                 std::span<const Operation> operations) const;
  Method choose_method(const Program& program, const ProductPass& op,
                       FunctionRef<bool(const TileRoutines&)> fuses) const;
  bool can_use(const TileRoutines& tile, const Product& product) const;

  const Machine& machine_;
  Settings settings_;
  DirectAbilities direct_;
};

}  // namespace rectifier::backend::cpu
