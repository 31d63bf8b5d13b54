#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/numbers.h"

// Every product and both its gradients, as batches of matrix products whose operands are looked up
// element by element. A Form names, for matrix z, left(z, m, k), right(z, n, k) and result(z, m,
// n).
namespace rectifier::backend::cuda {
namespace {

struct Geometry {
  Product product;
  int images;
  bool local;
  int inputs;   ///< channels in a group
  int outputs;  ///< likewise
  Raster input_pixels;
  Raster output_pixels;
  Raster input_taps;   ///< (kernel row, kernel column, input channel)
  Raster output_taps;  ///< (kernel row, kernel column, output channel)

  Geometry(const Product& layer, int batch)
      : product(layer),
        images(batch),
        local(layer.kind == ProductKind::local),
        inputs(layer.input.channels / layer.groups),
        outputs(layer.output.channels / layer.groups),
        input_pixels(layer.input.height, layer.input.width),
        output_pixels(layer.output.height, layer.output.width),
        input_taps(layer.kernel, inputs),
        output_taps(layer.kernel, outputs) {}

  // A locally connected layer has a matrix for each position, and its rows are the images. Any
  // other has one for each group, and its rows are all the batch's pixels.
  int matrices(const Shape& map) const {
    return local ? static_cast<int>(map.pixels()) : product.groups;
  }
  int rows(const Shape& map) const { return images * (local ? 1 : static_cast<int>(map.pixels())); }
  RECTIFIER_INLINE int group(int z) const { return local ? 0 : z; }
  RECTIFIER_INLINE Raster::Place pixel(const Raster& map, int z, int row) const {
    return map.place(local ? row * map.height.value() * map.width.value() + z : row);
  }

  RECTIFIER_INLINE int fan_in() const { return product.kernel * product.kernel * inputs; }
  /// With z the output's position or group.
  RECTIFIER_INLINE int64_t weight(int z, int output, int tap) const {
    return (int64_t{z} * outputs + output) * fan_in() + tap;
  }
  RECTIFIER_INLINE int64_t output(int z, int row, int channel) const {
    const auto at = pixel(output_pixels, z, row);
    return offset_of(product.output, at.image, at.row, at.column) + group(z) * outputs + channel;
  }
  /// The input under one tap of an output's window, or -1 in the padding.
  RECTIFIER_INLINE int64_t input(int z, int row, int tap) const {
    const auto at = pixel(output_pixels, z, row);
    const auto [dy, dx, channel] = input_taps.place(tap);
    const int y = at.row * product.stride + dy - product.pad;
    const int x = at.column * product.stride + dx - product.pad;
    if (y < 0 || y >= product.input.height || x < 0 || x >= product.input.width) return -1;
    return offset_of(product.input, at.image, y, x) + group(z) * inputs + channel;
  }
};

struct Sizes {
  int matrices;
  int m;
  int n;
  int k;
};

struct ForwardForm : Geometry {
  using Geometry::Geometry;
  Sizes sizes() const {
    return {matrices(product.output), rows(product.output), outputs, fan_in()};
  }
  RECTIFIER_INLINE int64_t left(int z, int m, int k) const { return input(z, m, k); }
  RECTIFIER_INLINE int64_t right(int z, int n, int k) const { return weight(z, n, k); }
  RECTIFIER_INLINE int64_t result(int z, int m, int n) const { return output(z, m, n); }
};

struct WeightGradientForm : Geometry {
  using Geometry::Geometry;
  Sizes sizes() const {
    return {matrices(product.output), outputs, fan_in(), rows(product.output)};
  }
  RECTIFIER_INLINE int64_t left(int z, int m, int k) const { return output(z, k, m); }
  RECTIFIER_INLINE int64_t right(int z, int n, int k) const { return input(z, k, n); }
  RECTIFIER_INLINE int64_t result(int z, int m, int n) const { return weight(z, m, n); }
};

struct InputGradientForm : Geometry {
  using Geometry::Geometry;
  Sizes sizes() const {
    return {matrices(product.input), rows(product.input), inputs,
            product.kernel * product.kernel * outputs};
  }

  /// The output position whose tap (dy, dx) lies on an input pixel, or -1.
  RECTIFIER_INLINE int position(const Raster::Place& at, int dy, int dx) const {
    const int y = at.row + product.pad - dy;
    const int x = at.column + product.pad - dx;
    const int row = y / product.stride;
    const int column = x / product.stride;
    const bool hit = y >= 0 && x >= 0 && row * product.stride == y && column * product.stride == x;
    if (!hit || row >= product.output.height || column >= product.output.width) return -1;
    return row * product.output.width + column;
  }

  RECTIFIER_INLINE int64_t left(int z, int m, int k) const {
    const auto at = pixel(input_pixels, z, m);
    const auto [dy, dx, channel] = output_taps.place(k);
    const int found = position(at, dy, dx);
    if (found < 0) return -1;
    return offset_of(product.output, at.image, 0, found) + group(z) * outputs + channel;
  }
  RECTIFIER_INLINE int64_t right(int z, int n, int k) const {
    const auto [dy, dx, channel] = output_taps.place(k);
    const int found = local ? position(input_pixels.place(z), dy, dx) : z;
    return found < 0 ? -1 : weight(found, channel, (dy * product.kernel + dx) * inputs + n);
  }
  RECTIFIER_INLINE int64_t result(int z, int m, int n) const {
    const auto at = pixel(input_pixels, z, m);
    return offset_of(product.input, at.image, at.row, at.column) + group(z) * inputs + n;
  }
};

/// A block makes one square tile of a result; each thread, four of its rows in one column.
template <class Form, class T>
struct DirectKernel {
  static constexpr int tile = 32;
  static constexpr int per_thread = tile * tile / block_threads;

  struct Shared {
    float left[tile][tile + 1];  // [m][k]
    float right[tile][tile + 1];
    float sums[tile][tile];
  };

  Form form;
  Sizes sizes;
  Raster tiles;
  const T* left;
  const T* right;
  void* result;
  bool wide_result;  ///< f32, whatever T is

  RECTIFIER_INLINE void operator()(const Block& block) const {
    Shared& shared = *static_cast<Shared*>(block.shared);
    const Raster::Place at = tiles.place(block.x);
    const int z = at.image;
    block.share(tile * tile, [&](int index) { shared.sums[index / tile][index % tile] = 0; });
    for (int first = 0; first < sizes.k; first += tile) {
      block.share(tile * tile, [&](int index) {
        const int line = index / tile;
        const int k = first + index % tile;
        const int m = at.row * tile + line;
        const int n = at.column * tile + line;
        shared.left[line][index % tile] =
            fetch(left, k < sizes.k && m < sizes.m ? form.left(z, m, k) : -1);
        shared.right[line][index % tile] =
            fetch(right, k < sizes.k && n < sizes.n ? form.right(z, n, k) : -1);
      });
      block.each([&](int thread) { multiply(shared, thread / tile * per_thread, thread % tile); });
    }
    block.share(tile * tile, [&](int index) {
      const int m = at.row * tile + index / tile;
      const int n = at.column * tile + index % tile;
      if (m >= sizes.m || n >= sizes.n) return;
      const float sum = shared.sums[index / tile][index % tile];
      if (wide_result) return store_one(static_cast<float*>(result) + form.result(z, m, n), sum);
      store_one(static_cast<T*>(result) + form.result(z, m, n), sum);
    });
  }

  RECTIFIER_INLINE static float fetch(const T* from, int64_t index) {
    return index < 0 ? 0 : load_one(from + index);
  }

  RECTIFIER_INLINE static void multiply(Shared& shared, int m, int n) {
    Floats<per_thread> sums = all<per_thread>(0);
    RECTIFIER_UNROLL_8
    for (int k = 0; k < tile; ++k) {
      for (int i = 0; i < per_thread; ++i) sums[i] += shared.left[m + i][k] * shared.right[n][k];
    }
    for (int i = 0; i < per_thread; ++i) shared.sums[m + i][n] += sums[i];
  }
};

template <class Form>
Job direct_job(const Target& target, const Product& product, TensorId left, TensorId right,
               TensorId result) {
  const Form form(product, target.program.batch);
  const bool wide_result = target.program.type(result) == ElementType::f32;
  return with_element(target.program.type(left), [&]<class T>(T) {
    using Body = DirectKernel<Form, T>;
    const Sizes sizes = form.sizes();
    const Raster tiles(divide_up(sizes.m, Body::tile), divide_up(sizes.n, Body::tile));
    const Grid grid{int64_t{sizes.matrices} * tiles.height.value() * tiles.width.value(), 1,
                    sizeof(typename Body::Shared)};
    return Job{"direct", [=](const Queue& queue, const Frame& frame) {
                 launch(queue, grid,
                        Body{form, sizes, tiles, frame.at<T>(left), frame.at<T>(right),
                             frame.at(result), wide_result});
               }};
  });
}

}  // namespace

Job job_for(const Target& target, const ProductForward& operation) {
  return direct_job<ForwardForm>(target, operation.product, operation.input, operation.weights,
                                 operation.output);
}

Job job_for(const Target& target, const InputGradient& operation) {
  return direct_job<InputGradientForm>(target, operation.product, operation.output_gradient,
                                       operation.weights, operation.input_gradient);
}

Job job_for(const Target& target, const WeightGradient& operation) {
  return direct_job<WeightGradientForm>(target, operation.product, operation.output_gradient,
                                        operation.input, operation.weight_gradient);
}

}  // namespace rectifier::backend::cuda
