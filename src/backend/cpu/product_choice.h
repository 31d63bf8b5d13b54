#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/cpu.h"
#include "backend/cpu/direct.h"
#include "backend/cpu/simd/bands.h"

namespace rectifier::backend::cpu {

/// Chooses each product's method, and what is fused with it.
class ProductChoice {
 public:
  ProductChoice(const Machine& machine, const Settings& settings);

  InputForm input_form(const Product& first) const { return {.fold = first.stride > 1}; }
  /// Null unless `operations` start with a product, or with an operation that is fused with the
  /// next.
  KernelPointer make_kernel(const Program& program, std::span<const Operation> operations);

 private:
  /// A convolution by Winograd's method in tiles or in bands, or else directly.
  struct Method {
    const TileRoutines* tile = nullptr;
    const BandRoutines* band = nullptr;
    bool by_pixels = false;  ///< a direct weight gradient of our own, not oneDNN's
    FusedTail tail;
    double cost = 0;
  };

  KernelPointer make_pool_gradient(const Program& program, const TailBackward& op,
                                   const WeightGradient* next) const;
  KernelPointer make_convolution(const Program& program, const ProductPass& op,
                                 std::span<const Operation> operations);
  /// A method may take `tail` or leave it.
  Method choose_method(const Program& program, const ProductPass& op, const FusedTail& tail) const;
  bool can_use(int outputs, int taps, const Product& product) const;

  const Machine& machine_;
  std::optional<Machine> bytes_;  ///< the same with int8 products, in mixed precision
  Settings settings_;
  DirectAbilities direct_;
  std::vector<BandRoutines> bands_;
  WeightForms forms_;
};

}  // namespace rectifier::backend::cpu
