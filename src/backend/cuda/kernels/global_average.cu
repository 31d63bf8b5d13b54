#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/walk.h"

// Each image is a run of its own, which one block takes for a slice of the channels.
namespace rectifier::backend::cuda {
namespace {

template <class T, int N>
struct AverageKernel {
  Walk walk;
  const T* input;
  T* output;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    auto* shared = static_cast<float*>(block.shared);  // [line][channel]
    const int first = block.y * walk.width();
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      Floats<N> sum = all<N>(0);
      stream<4, Direction::forwards>(
          walk.path(block, seat, walk.runs.images),
          [&](int cell) { return Packed<T, N>::read(input + walk.offset(cell, seat.channel)); },
          [&](int /*cell*/, const Packed<T, N>& values) { sum = sum + values.floats(); });
      store(shared + seat.line * walk.width() + seat.channel - first, sum);
    });
    block.share(least(walk.width(), walk.channels - first), [&](int column) {
      float sum = 0;
      for (int line = 0; line < walk.lines; ++line) sum += shared[line * walk.width() + column];
      store_one(output + walk.offset(block.z, first + column),
                sum / static_cast<float>(walk.image_cells));
    });
  }
};

template <class T, int N>
struct SpreadKernel {
  Walk walk;
  const T* output_gradient;
  T* input_gradient;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      Floats<N> share = load<N>(output_gradient + walk.offset(block.z, seat.channel));
      RECTIFIER_UNROLL
      for (int i = 0; i < N; ++i) share[i] /= static_cast<float>(walk.image_cells);
      const auto [first, end, stride] = walk.path(block, seat, walk.runs.images);
      for (int cell = first; cell < end; cell += stride) {
        store(input_gradient + walk.offset(cell, seat.channel), share);
      }
    });
  }
};

template <template <class, int> class Body>
Job job_with(const Target& target, const Shape& map, TensorId from, TensorId to) {
  return with_vector(target.program.type(from), map.channels, [&]<class T, int N>() {
    const Walk walk(Runs(target.program.batch, 1), map, N);
    const Grid grid = walk.summing_grid(1);
    return Job{"global average", [=](const Queue& queue, const Frame& frame) {
                 launch(queue, grid, Body<T, N>{walk, frame.at<T>(from), frame.at<T>(to)});
               }};
  });
}

}  // namespace

Job average_job(const Target& target, const PyramidForward& operation) {
  return job_with<AverageKernel>(target, operation.pyramid.input, operation.input,
                                 operation.output);
}

Job average_job(const Target& target, const PyramidBackward& operation) {
  return job_with<SpreadKernel>(target, operation.pyramid.input, operation.output_gradient,
                                operation.input_gradient);
}

}  // namespace rectifier::backend::cuda
