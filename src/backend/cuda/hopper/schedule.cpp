#include "backend/cuda/hopper/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace rectifier::backend::cuda::hopper {
namespace {

constexpr size_t most_split_bytes = size_t{96} << 20;
constexpr int least_stages = 3;

/// Without padding a window's row is contiguous, so it can count as one pixel of more channels.
/// That fills the 64 channels of a round where the layer has few, as the first one does.
bool merges_rows(const ProductPass& pass) {
  const Product& product = pass.product;
  return pass.pass != Pass::input_gradient && product.groups == 1 && product.pad == 0 &&
         product.input.channels % unit != 0;
}

std::vector<Form> forms_of(const ProductPass& pass) {
  const Product& product = pass.product;
  if (pass.pass == Pass::weight_gradient || product.stride > 1 || product.kernel == 1 ||
      product.pad >= product.kernel) {
    return {Form::gathering};
  }
  if (!merges_rows(pass)) return {Form::gathering, Form::sliding};
  return {Form::gathering, Form::sliding, Form::descending};
}

/// The ring that lets fetching run furthest ahead, or one that keeps the weights if there is room.
Ring ring_for(const Problem& problem, Tile tile, int cluster) {
  const Pass pass = problem.operation.pass;
  const int slot_bytes = round_up((tile.rows + problem.slide() - 1) * row_bytes, 1024);
  const auto rank = [](const Ring& ring) { return std::pair(ring.keeps_boxes, ring.stages); };
  Ring best{};
  for (int slots = 2; slots * slot_bytes < ring_bytes(pass, tile); ++slots) {
    const int room = (ring_bytes(pass, tile) - slots * slot_bytes) / box_slot_bytes(pass, tile);
    const bool keeps = !problem.for_weights() && cluster == 1 && room >= problem.rounds();
    const int stages =
        std::min({(slots - 1) * problem.slide() + 1, keeps ? most_stages : room, most_stages});
    const int box_slots = keeps ? problem.rounds() : stages;
    const Ring ring{stages, slot_bytes, slots * slot_bytes, box_slots * box_slot_bytes(pass, tile),
                    keeps};
    if (stages >= least_stages && rank(ring) > rank(best)) best = ring;
  }
  return best;
}

/// A round is bound by the tensor cores, by reading their operands from shared memory, or by the
/// copy engine. The constants are from an H100.
double round_cycles(const Problem& problem, Tile tile, int cluster, const Ring& ring) {
  const double filled =
      problem.for_weights() ? 1 : 1.0 * round_up(problem.depth, 16) / round_up(problem.depth, unit);
  const double tensor_cores = tile.rows * tile.columns / 32.0;
  const double operands = tile.rows * (1 + tile.columns / 64.0);
  const double gathered = 1.0 * tile.rows / problem.slide();
  const double boxes = ring.keeps_boxes ? 0 : 1.0 * tile.columns / cluster;
  return std::max(filled * std::max(tensor_cores, operands), 4.5 * gathered) +
         0.2 * (gathered + boxes) + 0.1 * operands;
}

Schedule best_split(const Problem& problem, int processors, size_t tile, int cluster) {
  Schedule best(problem, processors, tile, cluster, 1);
  for (int parts = 2; problem.for_weights() && parts <= processors; ++parts) {
    const Schedule other(problem, processors, tile, cluster, parts);
    if (other.cycles < best.cycles && other.split_bytes() <= most_split_bytes) best = other;
  }
  return best;
}

}  // namespace

Problem::Problem(const ProductPass& pass, const Runs& batch, Form how)
    : operation(pass), form(how), runs(batch.count()) {
  const int images = batch.images;
  const Product& product = pass.product;
  const bool backwards = pass.pass == Pass::input_gradient;
  const Shape& from = backwards ? product.output : product.input;
  map = backwards ? product.input : product.output;
  depth = from.channels / product.groups;
  window = {product.kernel, product.kernel, product.stride,
            backwards ? product.kernel - 1 - product.pad : product.pad, form != Form::gathering};
  source = {{from.channels, from.width, from.height, images},
            {from.channels, int64_t{from.channels} * from.width, from.elements()}};
  if (form != Form::sliding && merges_rows(pass)) {
    depth *= product.kernel;
    window.width = 1;
    source.sizes[0] = depth;
    source.sizes[1] -= product.kernel - 1;
  }
  if (form == Form::descending) {
    std::swap(window.height, window.width);
    std::swap(source.sizes[1], source.sizes[2]);
    std::swap(source.strides[0], source.strides[1]);
  }
  const bool turned = form == Form::descending;
  const int rows = turned ? map.width : map.height;
  const int columns = window.slides ? static_cast<int>(source.sizes[1]) + window.pad : map.width;
  positions = {.raster = {rows, columns},
               .count = images * rows * columns,
               .fitting_columns = turned ? map.height : map.width,
               .image_pitch = map.height * map.width,
               .row_pitch = turned ? 1 : map.width,
               .column_pitch = turned ? map.width : 1};
  run_rows = batch.size * rows * columns;
}

Axes Problem::boxes() const {
  if (for_weights()) {
    return {{width(), groups(), positions.count, 1},
            {width(), map.channels, int64_t{map.channels} * positions.count}};
  }
  const int64_t channels = operation.pass == Pass::forward ? depth : width();
  const int64_t filters = operation.pass == Pass::forward ? width() : depth;
  return {{channels, taps(), filters, groups()},
          {channels, channels * taps(), channels * taps() * filters}};
}

Schedule::Schedule(const Problem& what, int processors, size_t tile_index, int cluster_size,
                   int parts)
    : problem(what),
      tile(tile_index),
      cluster(cluster_size),
      column_tiles(divide_up(problem.width(), tiles.at(tile).columns)),
      row_tiles(divide_up(problem.rows(), tiles.at(tile).rows * cluster)),
      rounds_per_split(divide_up(problem.rounds(), parts)),
      splits(divide_up(problem.rounds(), rounds_per_split)),
      items(splits * problem.runs * row_tiles * problem.groups() * column_tiles),
      ring(ring_for(problem, tiles.at(tile), cluster)) {
  // Where a block keeps its columns, clusters come in whole rows of tiles.
  const int together = problem.for_weights() ? 1 : problem.groups() * column_tiles;
  const int room = processors / cluster / together;
  if (room == 0 || ring.stages == 0) return;
  const int waves = divide_up(items / together, room);
  clusters = divide_up(items / together, waves) * together;

  const double round = round_cycles(problem, tiles.at(tile), cluster, ring);
  cycles = waves * (rounds_per_split * round + (problem.for_weights() ? 3000 : 600)) +
           static_cast<double>(split_bytes()) / 1000;
}

size_t Schedule::split_bytes() const {
  return splits == 1 ? 0 : sizeof(float) * splits * problem.operation.product.weight_count();
}

std::string Schedule::name() const {
  constexpr std::array forms{"gathering", "sliding", "descending"};
  return fmt::format("wgmma {} {}x{} {}{}", forms.at(static_cast<size_t>(problem.form)),
                     tiles.at(tile).rows, tiles.at(tile).columns,
                     cluster == 2 ? "pairs" : "singles",
                     splits > 1 ? fmt::format(", {} parts", splits) : "");
}

std::vector<Schedule> schedules(const ProductPass& pass, const Runs& batch, int processors) {
  std::vector<Schedule> found;
  for (const Form form : forms_of(pass)) {
    const Problem problem(pass, batch, form);
    for (size_t tile = 0; tile < tiles.size(); ++tile) {
      const Schedule pairs = best_split(problem, processors, tile, 2);
      const Schedule singles = best_split(problem, processors, tile, 1);
      if (pairs.clusters > 0) found.push_back(pairs);
      // Pairs fetch less and so draw less power, which a short timing does not show.
      if (singles.clusters > 0 && (pairs.clusters == 0 || singles.cycles < pairs.cycles)) {
        found.push_back(singles);
      }
    }
  }
  std::ranges::stable_sort(found, {}, &Schedule::cycles);
  return found;
}

}  // namespace rectifier::backend::cuda::hopper
