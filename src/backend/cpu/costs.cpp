#include "backend/cpu/costs.h"

#include <cmath>

#include "backend/cpu/band_convolution.h"
#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {
namespace {

// Fitted to `rectifier bench --profile`. Each is for one vector at one point of a tile.
constexpr double row_transform = 9;      // input transform and packing along the channels
constexpr double column_transform = 13;  // the same along the tiles
constexpr double output_transform = 8;
constexpr double rescaling = 5;  // once for each block of the depth
constexpr double filter_transform = 22;
constexpr double word_from_memory = 12;
constexpr double call = 60;  // for each tile, whatever its size

double vectors(int channels, int lanes) { return divide_up(channels, lanes); }

}  // namespace

double direct_cost(const Machine& machine, const DirectAbilities& direct, const ProductPass& op,
                   int images) {
  const Product& product = op.product;
  const bool bf16 = machine.activation_type == ElementType::bf16;
  // AMX has eight times the peak of bf16 vectors, and convolutions reach about half of it.
  const int depth_rate = !bf16 ? 1 : direct.amx ? 8 : 2;
  const int inputs = product.input.channels / product.groups;
  const int outputs = product.output.channels / product.groups;
  const bool back = op.pass == Pass::input_gradient;
  const double efficiency = op.pass == Pass::weight_gradient && product.kernel > 1 ? 0.6 : 0.8;
  const double steps =
      product.kernel * divide_up(product.kernel * (back ? outputs : inputs), depth_rate);
  const double results = vectors(back ? inputs : outputs, direct.lanes) * product.groups;
  const double pixels = static_cast<double>(product.output.pixels()) * images;
  const double reordering = static_cast<double>(product.weight_count()) / 2;
  return pixels * results * (steps / efficiency + word_from_memory / 2) + reordering;
}

double winograd_cost(const Machine& machine, const TileRoutines& tile, const ProductPass& op,
                     const Shape& made, int images, bool keeps_filters) {
  const ProductRoutines& products = machine.products;
  const int groups = op.product.groups;
  const bool back = op.pass == Pass::input_gradient;
  const int sources = (back ? op.product.output : op.product.input).channels / groups;
  const int targets = written_map(op).channels / groups;
  const double source_vectors = vectors(sources, products.lanes);
  const double target_vectors = vectors(targets, products.lanes);
  const auto tiles = static_cast<double>(TileGrid(made, tile.outputs).count(images));

  double per_point = 0;
  if (op.pass == Pass::weight_gradient) {
    const double blocks = std::ceil(tiles / usual_depth);
    const double steps = tiles / products.depth_per_word + blocks * rescaling;
    const double back_transforms = std::ceil(blocks / 4) * output_transform * 1.5;
    per_point = (steps + back_transforms) * targets * source_vectors +
                tiles * (source_vectors + target_vectors) * column_transform;
  } else {
    const double steps = products.steps(sources) + divide_up(sources, usual_depth) * rescaling;
    const double filters =
        (keeps_filters ? 0 : filter_transform) + word_from_memory / products.depth_per_word;
    per_point =
        tiles * (target_vectors * (steps + output_transform) + source_vectors * row_transform) +
        filters * sources * target_vectors;
  }
  return groups * (per_point * tile.points() + tiles * (source_vectors + target_vectors) * call);
}

double band_cost(const Machine& machine, const BandRoutines& band, const Product& product,
                 const Shape& made, int images) {
  const ProductRoutines& products = machine.products;
  const int depth = band_depth(machine, product);
  const double per_point = vectors(made.channels, products.lanes) *
                               (products.steps(depth) + rescaling + output_transform / 2) +
                           row_transform * depth / band.taps / products.lanes;
  return per_point * band_points * divide_up(made.height, band.outputs) * made.width * images;
}

double pixel_gradient_cost(const Machine& machine, const Product& product, int images) {
  const ProductRoutines& products = machine.products;
  const double inputs =
      product.kernel * product.kernel * vectors(product.input.channels, products.lanes);
  const double steps =
      product.output.channels * (1.0 / products.depth_per_word + 2 * rescaling / usual_depth);
  const double packing =
      column_transform * (inputs + vectors(product.output.channels, products.lanes));
  return (inputs * steps + packing) * static_cast<double>(product.output.pixels()) * images;
}

double sparse_cost(const Machine& machine, const Product& product, const Shape& pooled,
                   int images) {
  // Each multiply-add waits for an unaligned load.
  const double patch =
      product.kernel * vectors(product.kernel * product.input.channels, machine.products.lanes);
  return (2 * patch + 2) * static_cast<double>(pooled.elements()) * images;
}

double extra_pass_cost(const Machine& machine, const ProductPass& op, int images) {
  const Shape& map = written_map(op);
  const double words = machine.activation_type == ElementType::bf16 ? 0.5 : 1;
  return 2 * word_from_memory * words * vectors(map.channels, machine.products.lanes) *
         static_cast<double>(map.pixels()) * images;
}

}  // namespace rectifier::backend::cpu
