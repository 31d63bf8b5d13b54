#include "backend/cuda/kernels/group_sums.h"
#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/norm.h"

namespace rectifier::backend::cuda {
namespace {

/// Sums the distances from each group's first pixel, and their squares. The variance then keeps its
/// digits where the mean is large.
template <class T, int N>
struct MomentsKernel {
  static constexpr int resident = 3;

  Walk walk;
  PartialSums partial;
  const Step* step;
  const T* input;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.sum_channels(block, partial, [&](const Walk::Seat& seat) {
      const auto read = [&](int cell) {
        return Packed<T, N>::read(input + walk.offset(cell, seat.channel));
      };
      const Floats<N> origin = read(walk.cells_of(block.z * walk.runs.size)).floats();
      Sums<N> sums;
      stream<8, Direction::backwards>(walk.path(block, seat, step->images), read,
                                      [&](int /*cell*/, const Packed<T, N>& values) {
                                        const Floats<N> distance = values.floats() - origin;
                                        sums.add(distance, distance);
                                      });
      return sums;
    });
  }
};

template <class T>
struct FinishMoments {
  Runs runs;
  Shape shape;
  NormSpec norm;
  const Step* step;
  const T* origins;  ///< the input, or null for sums that were taken from zero
  float* moments;
  float* mean;
  float* variance;

  RECTIFIER_INLINE Floats<2> group(int index, int channel, const Floats<2>& sums) const {
    float& group_mean = moments[norm.row(index, 0) + channel];
    float& inverse_deviation = moments[norm.row(index, 1) + channel];
    const int images = runs.present(index, *step);
    if (images == 0) {
      group_mean = inverse_deviation = 0;
      return all<2>(0);
    }
    const auto count = static_cast<float>(images * shape.pixels());
    const float shift = sums[0] / count;
    const float biased = larger(sums[1] / count - shift * shift, 0);
    const int64_t first = index * runs.size * shape.elements() + channel;
    const float centre = shift + (origins == nullptr ? 0 : load_one(origins + first));
    group_mean = centre;
    inverse_deviation = 1 / sqrtf(biased + norm.epsilon);
    const float weight = static_cast<float>(images) / static_cast<float>(step->whole_size);
    return {{weight * centre, count > 1 ? weight * biased * (count / (count - 1)) : 0}};
  }

  RECTIFIER_INLINE void channel(int index, const Floats<2>& total) const {
    if (mean != nullptr) mean[index] = total[0];
    if (variance != nullptr) variance[index] = total[1];
  }
};

template <class T>
void finish_moments(const Queue& queue, const Frame& frame, const Moments& operation,
                    const Runs& runs, const PartialSums& partial, const T* origins) {
  const FinishMoments<T> finish{runs,
                                operation.norm.shape,
                                NormSpec(operation.norm, no_tensor, frame),
                                queue.step,
                                origins,
                                frame.at<float>(operation.norm.moments),
                                frame.at<float>(operation.mean),
                                frame.at<float>(operation.variance)};
  GroupSums<FinishMoments<T>>{partial, runs.count(), finish}.enqueue(queue);
}

}  // namespace

Job moments_from_sums(const Target& target, const Moments& operation, int rows) {
  const Runs runs(target.program.batch, operation.norm.group);
  const int all_rows = rows * runs.count();
  const int channels = operation.norm.shape.channels;
  const auto enqueue = [=](const Queue& queue, const Frame& frame) {
    const PartialSums partial{static_cast<float*>(frame.scratch), all_rows, channels};
    finish_moments<Bf16>(queue, frame, operation, runs, partial, nullptr);
  };
  return {.enqueue = enqueue, .scratch_bytes = PartialSums::bytes(all_rows, channels)};
}

Job job_for(const Target& target, const Moments& operation) {
  const Shape& shape = operation.norm.shape;
  const Runs runs(target.program.batch, operation.norm.group);
  return with_vector(target.program.type(operation.input), shape.channels, [&]<class T, int N>() {
    using Body = MomentsKernel<T, N>;
    const Walk walk(runs, shape, N, Walk::lanes_with_sums);
    const Grid grid = walk.summing_grid(target.processors * Body::resident);
    const int rows = static_cast<int>(grid.x) * grid.z;
    const auto enqueue = [=](const Queue& queue, const Frame& frame) {
      const PartialSums partial{static_cast<float*>(frame.scratch), rows, walk.channels};
      const T* input = frame.at<T>(operation.input);
      launch(queue, grid, Body{walk, partial, queue.step, input});
      finish_moments(queue, frame, operation, runs, partial, input);
    };
    return Job{"moments", enqueue, PartialSums::bytes(rows, walk.channels)};
  });
}

}  // namespace rectifier::backend::cuda
