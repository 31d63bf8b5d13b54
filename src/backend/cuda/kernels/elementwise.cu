#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/norm.h"
#include "backend/cuda/kernels/tail.h"

namespace rectifier::backend::cuda {
namespace {

/// Norm, bias, addend, activation and dropout. Only Curves::any has the last.
template <class T, int N, Curves curves>
struct ElementwiseKernel {
  static constexpr int resident = curves == Curves::fixed_slope ? 3 : 2;
  using Loaded = SideVectors<T, N, 2>;

  TailSpec tail;
  NormSpec norm;
  Walk walk;
  SideMaps maps;  ///< the input and the addend
  T* output;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      const Normaliser<N> normaliser(norm, block.z, seat.channel);
      const Activation<T, N, curves> activation(tail.activation.unbiased(), seat.channel);
      const int present = walk.cells_of(images_kept(norm, walk, tail.step));
      const auto offset = [&](int cell) { return walk.offset(cell, seat.channel); };
      stream<4, Direction::forwards>(
          walk.path(block, seat, walk.runs.images),
          [&](int cell) { return Loaded(maps, offset(cell)); },
          [&](int cell, const Loaded& loaded) {
            Floats<N> values =
                activation.forward(normaliser(loaded.at[0].floats()) + loaded.at[1].floats());
            if constexpr (curves == Curves::any) {
              tail.drop(values, walk.raster.place(cell), seat.channel);
            }
            (cell < present ? pack<T>(values) : Packed<T, N>{}).write(output + offset(cell));
          });
    });
  }
};

template <class T, int N, Curves curves>
Job job_with(const Target& target, const TailForward& operation, const Norm& norm) {
  using Body = ElementwiseKernel<T, N, curves>;
  const Walk walk(Runs(target.program.batch, norm.group), operation.tail.output, N);
  const Grid grid = walk.grid(target.processors * Body::resident);
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    launch(queue, grid,
           Body{TailSpec(operation.tail, queue, frame),
                NormSpec(norm, operation.tail.bias, frame),
                walk,
                {{frame.at(operation.input), frame.at(operation.addend)}},
                frame.at<T>(operation.output)});
  };
  return {name_of(TailKind::elementwise), enqueue};
}

}  // namespace

Job elementwise_job(const Target& target, const TailForward& operation, const Norm& norm) {
  const Tail& tail = operation.tail;
  const ElementType type = target.program.type(operation.input);
  if (is_wide(type, tail.input.channels) && has_fixed_slope(tail) && !tail.dropout) {
    return job_with<Bf16, wide, Curves::fixed_slope>(target, operation, norm);
  }
  return with_vector(type, tail.input.channels, [&]<class T, int N>() {
    return job_with<T, N, Curves::any>(target, operation, norm);
  });
}

}  // namespace rectifier::backend::cuda
