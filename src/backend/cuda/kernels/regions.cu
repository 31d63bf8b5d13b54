#include "backend/cuda/kernels/jobs.h"
#include "backend/cuda/kernels/walk.h"

// Kernels that copy or fill parts of maps.
namespace rectifier::backend::cuda {
namespace {

/// Calls `work(place, offset, channel)` for each vector of a batch of maps.
template <class Work>
struct EachVector {
  Walk walk;
  Work work;

  RECTIFIER_INLINE void operator()(const Block& block) const {
    walk.each_seat(block, [&](const Walk::Seat& seat) {
      const auto [first, end, stride] = walk.path(block, seat, walk.runs.images);
      for (int cell = first; cell < end; cell += stride) {
        work(walk.raster.place(cell), walk.offset(cell, seat.channel), seat.channel);
      }
    });
  }
};

/// A job that runs `make(queue, frame)` on each vector of the batch's maps.
template <class Make>
Job vector_job(const char* name, const Target& target, const Shape& shape, int per_thread,
               const Make& make) {
  const Walk walk(Runs(target.program.batch), shape, per_thread);
  const Grid grid = walk.grid(target.processors * 16);
  return {name, [=](const Queue& queue, const Frame& frame) {
            launch(queue, grid, EachVector<decltype(make(queue, frame))>{walk, make(queue, frame)});
          }};
}

template <class T, int N>
struct TrimOne {
  const Step* step;
  const int32_t* extents;
  float fill;
  const T* input;
  T* output;

  RECTIFIER_INLINE void operator()(const Raster::Place& at, int64_t offset, int /*channel*/) const {
    if (at.image >= step->images) {
      store(output + offset, all<N>(0));
    } else if (at.row >= extents[2 * at.image] || at.column >= extents[2 * at.image + 1]) {
      store(output + offset, all<N>(fill));
    } else if (input != output) {
      Packed<T, N>::read(input + offset).write(output + offset);
    }
  }
};

template <class T, int N>
struct CutOne {
  const Step* step;
  const int32_t* places;
  int channels;
  const T* maps;
  T* output;

  RECTIFIER_INLINE void operator()(const Raster::Place& at, int64_t offset, int channel) const {
    if (at.image >= step->images) return store(output + offset, all<N>(0));
    const int64_t pixel =
        places[2 * at.image] + int64_t{at.row} * places[2 * at.image + 1] + at.column;
    Packed<T, N>::read(maps + pixel * channels + channel).write(output + offset);
  }
};

}  // namespace

Job job_for(const Target& target, const Trim& operation) {
  const Shape& shape = operation.shape;
  return with_vector(target.program.type(operation.input), shape.channels, [&]<class T, int N>() {
    return vector_job("trim", target, shape, N, [=](const Queue& queue, const Frame& frame) {
      return TrimOne<T, N>{queue.step, frame.at<int32_t>(operation.extents), operation.fill,
                           frame.at<T>(operation.input), frame.at<T>(operation.output)};
    });
  });
}

Job job_for(const Target& target, const CutWindows& operation) {
  const Shape& shape = operation.window;
  return with_vector(target.program.type(operation.maps), shape.channels, [&]<class T, int N>() {
    return vector_job("cut", target, shape, N, [=](const Queue& queue, const Frame& frame) {
      return CutOne<T, N>{queue.step, frame.at<int32_t>(operation.places),
                          operation.window.channels, frame.at<T>(operation.maps),
                          frame.at<T>(operation.output)};
    });
  });
}

}  // namespace rectifier::backend::cuda
