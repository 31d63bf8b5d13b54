#include "backend/devices.h"

#include <algorithm>
#include <charconv>

#include "backend/cpu/cpu.h"
#include "backend/cuda/loader.h"
#include "base/error.h"

namespace rectifier::backend {
namespace {

/// In CUDA's order, or one entry that says why none could be listed.
std::vector<DeviceInfo> list_gpus() {
  const cuda::Loaded& loaded = cuda::load_module();
  if (loaded.module == nullptr) return {{"cuda", "NVIDIA GPU", loaded.problem}};
  try {
    return loaded.module->list();
  } catch (const Error& error) {
    return {{"cuda", "NVIDIA GPU", error.what()}};
  }
}

/// A problem is a clause, but one that came as an error is a whole sentence.
std::string cannot_use(const std::string& device, std::string problem) {
  if (problem.ends_with('.')) problem.pop_back();
  return fmt::format("{} cannot be used: {}", device, problem);
}

/// The first GPU that opens, or null. `problems` gets a line for each that did not.
std::unique_ptr<Backend> open_first_gpu(Precision precision, ThreadPool& pool,
                                        std::vector<std::string>& problems) {
  int index = 0;
  for (DeviceInfo& gpu : list_gpus()) {
    try {
      if (gpu.problem.empty())
        return cuda::load_module().module->open(index, precision, pool, cuda::load_nccl);
    } catch (const Error& error) {
      gpu.problem = error.what();
    }
    problems.push_back(cannot_use(gpu.device, gpu.problem));
    ++index;
  }
  return nullptr;
}

std::unique_ptr<Backend> open_gpu(const std::string& device, int index, Precision precision,
                                  ThreadPool& pool) {
  const cuda::Module* module = cuda::load_module().module;
  const std::vector<DeviceInfo> gpus = list_gpus();
  if (gpus.front().device == "cuda") refuse("{}.", cannot_use(device, gpus.front().problem));
  if (index >= std::ssize(gpus)) {
    refuse("There is no {}, since this machine's GPUs end at {}; `rectifier devices` lists them.",
           device, gpus.back().device);
  }
  if (!gpus[index].problem.empty()) refuse("{}.", cannot_use(device, gpus[index].problem));
  return module->open(index, precision, pool, cuda::load_nccl);
}

/// N of "cuda:N".
int gpu_index(const std::string& device) {
  constexpr std::string_view prefix = "cuda:";
  int index = -1;
  const char* end = device.data() + device.size();
  if (!device.starts_with(prefix) ||
      std::from_chars(device.data() + prefix.size(), end, index).ptr != end || index < 0) {
    refuse("There is no device '{}'; --device takes auto, cpu, cuda or cuda:N.", device);
  }
  return index;
}

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = list_gpus();
  devices.push_back({"cpu", cpu::describe_processor(), ""});
  std::ranges::stable_partition(devices,
                                [](const DeviceInfo& info) { return info.problem.empty(); });
  return devices;
}

std::unique_ptr<Backend> open_device(const std::string& device, Precision precision,
                                     ThreadPool& pool, const Notice& notice) {
  if (device == "cpu") return cpu::make_backend(precision, pool);
  if (device != "auto" && device != "cuda")
    return open_gpu(device, gpu_index(device), precision, pool);

  std::vector<std::string> problems;
  auto backend = open_first_gpu(precision, pool, problems);
  if (!backend && device == "cuda") refuse("{}.", problems.front());
  if (!backend) backend = cpu::make_backend(precision, pool);
  if (notice && cuda::load_module().gpu_is_here) {
    for (const std::string& problem : problems) {
      notice(fmt::format("Using {}, because {}.", backend->device(), problem));
    }
  }
  return backend;
}

}  // namespace rectifier::backend
