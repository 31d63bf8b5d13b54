// The C++ form of each job in __main__.py, on the files of the working folder.
#include <rectifier/rectifier.h>

#include <chrono>
#include <iostream>
#include <map>

namespace {

using namespace rectifier;

/// Prints the seconds of a call on a loaded model, for `count` pictures in memory.
void time_calls(const std::string& path, size_t count, int calls, Observer& silent) {
  const std::vector<uint8_t> grey(256 * 256 * 3, 128);
  const ImageBatch batch{{count, Pixels{grey, 256, 256}}};
  LoadedModel model({.model = path}, silent);
  model.probabilities(batch, silent);
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) model.probabilities(batch, silent);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << seconds.count() / calls << '\n';
}

}  // namespace

int main(int /*count*/, char** words) {
  Observer silent;
  const auto drop = [](const auto&) {};
  const std::map<std::string, std::function<void()>> jobs{
      {"check", [&] { check_data({.data = "data"}, silent); }},
      {"train",
       [&] {
         train_model({.data = "data",
                      .model = "prelu-tiny",
                      .changes = {.size = "32", .width = 0.25},
                      .epochs = 1},
                     silent);
       }},
      {"eval", [&] { evaluate_model({.model = "run", .data = "data"}, silent); }},
      {"predict", [&] { predict({.model = "run", .paths = {"data"}}, drop, silent); }},
      {"embed", [&] { embed({.model = "run", .paths = {"data"}, .out = "out.npy"}, silent); }},
      {"index",
       [&] {
         index_images({.model = "run", .folder = "data", .out = "index", .rebuild = true}, silent);
       }},
      {"search", [&] { search_index({.index = "index", .images = {"data/0"}}, drop, silent); }},
      {"export", [&] { export_model({.model = "run", .out = "out.onnx"}); }},
      {"import", [&] { import_model({.source = "out.onnx", .out = "out.safetensors"}, silent); }},
      {"calls", [&] { time_calls(words[2], std::stoul(words[3]), std::stoi(words[4]), silent); }}};
  jobs.at(words[1])();
}
