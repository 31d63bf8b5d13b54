// Times what comes before training, and the loader alone. Run it twice: the first run fills the
// cache and the second finds it.
#include <fmt/format.h>

#include <chrono>
#include <exception>
#include <string>
#include <utility>

#include "data/training_data.h"

namespace {

using namespace rectifier;
using Clock = std::chrono::steady_clock;

double lap(Clock::time_point& start) {
  const auto before = std::exchange(start, Clock::now());
  return std::chrono::duration<double>(start - before).count();
}

void measure(const std::string& path, int frame, int threads) {
  ThreadPool pool(threads);
  auto clock = Clock::now();
  data::Dataset dataset = data::find_dataset(path, pool);
  fmt::print("list     {:8.3f} s  {} images, {} classes\n", lap(clock), dataset.items.size(),
             dataset.classes.size());

  const int input = frame * 7 / 8;
  const data::TrainingData data(
      std::move(dataset),
      {.view = {{input, input}, {frame, frame}}, .augmentation = {.colour_noise = 0.1F}}, pool);
  fmt::print("prepare  {:8.3f} s  {} MB cached\n", lap(clock), data.cached_bytes() / 1'000'000);

  size_t samples = 0;
  data::Loader loader = data.training_batches({});
  while (const data::Batch* batch = loader.next()) samples += batch->samples.size();
  const double seconds = lap(clock);
  fmt::print("epoch    {:8.3f} s  {:.0f} samples/s\n", seconds,
             static_cast<double>(samples) / seconds);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) {
    fmt::print(stderr, "Usage: data_benchmark DATA FRAME [THREADS]\n");
    return 2;
  }
  measure(arguments[1], std::stoi(arguments[2]), count > 3 ? std::stoi(arguments[3]) : 0);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
