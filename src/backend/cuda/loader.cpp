#include "backend/cuda/loader.h"

#include <dlfcn.h>
#include <glob.h>

#include <filesystem>
#include <ranges>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"

#ifndef RECTIFIER_CUDA_MAJOR
#define RECTIFIER_CUDA_MAJOR 13
#endif

namespace rectifier::backend::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int cuda_major = RECTIFIER_CUDA_MAJOR;
constexpr const char* module_file = "librectifier_cuda.so";

void* open_library(const fs::path& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

/// The folders that an environment variable lists.
std::vector<fs::path> folders_in(const char* variable) {
  const std::string value = environment(variable);
  std::vector<fs::path> folders;
  for (const auto part : value | std::views::split(':')) {
    const fs::path folder(part.begin(), part.end());
    if (folder.is_absolute()) folders.push_back(folder);
  }
  return folders;
}

/// Where NVIDIA's libraries may be, as patterns: toolkits, then the pip packages of each Python.
std::vector<fs::path> library_patterns() {
  std::vector<fs::path> patterns;
  for (const char* variable : {"CUDNN_HOME", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    for (const fs::path& root : folders_in(variable)) patterns.push_back(root / "lib*");
  }
  patterns.emplace_back("/usr/local/cuda*/lib*");

  std::vector<fs::path> pythons = folders_in("VIRTUAL_ENV");
  for (const fs::path& folder : folders_in("PATH")) pythons.push_back(folder / "..");
  for (const fs::path& home : folders_in("HOME")) pythons.push_back(home / ".local");
  for (const fs::path& folder : folders_in("PYTHONPATH"))
    patterns.push_back(folder / "nvidia/*/lib");
  for (const fs::path& root : pythons)
    patterns.push_back(root / "lib/python3*/*-packages/nvidia/*/lib");
  return patterns;
}

/// Loads the first copy of a library that `suits`. The module then finds it by name.
template <class Suits>
bool preload(const std::string& name, const Suits& suits) {
  const auto accept = [&](const fs::path& path) {
    void* library = open_library(path);
    if (library == nullptr) return false;
    if (suits(library)) return true;
    dlclose(library);
    return false;
  };
  bool found = accept(name);
  for (const fs::path& pattern : library_patterns()) {
    if (found) break;
    glob_t matches{};
    glob((pattern / name).c_str(), 0, nullptr, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !found; ++i) found = accept(matches.gl_pathv[i]);
    globfree(&matches);
  }
  return found;
}

std::string missing(const std::string& name, const std::string& package) {
  return fmt::format(
      "{} for CUDA {} was not found; run `pip install {}`, or add its folder to LD_LIBRARY_PATH",
      name, cuda_major, package);
}

/// Empty if the driver is new enough and has a GPU.
Loaded check_driver() {
  constexpr int no_device = 100;  // CUDA_ERROR_NO_DEVICE
  void* driver = open_library("libcuda.so.1");
  if (driver == nullptr) {
    return {.problem = "no NVIDIA driver was found (libcuda.so.1)", .gpu_is_here = false};
  }
  const int status = function_in<int(unsigned)>(driver, "cuInit")(0);
  if (status == no_device) {
    return {.problem = "the NVIDIA driver shows no GPU; see nvidia-smi and CUDA_VISIBLE_DEVICES",
            .gpu_is_here = false};
  }
  if (status != 0) {
    return {.problem =
                fmt::format("the NVIDIA driver did not start (error {}); see what nvidia-smi "
                            "says, and restart if the driver was just updated",
                            status)};
  }
  int version = 0;
  function_in<int(int*)>(driver, "cuDriverGetVersion")(&version);
  if (version >= cuda_major * 1000) return {};
  return {.problem = fmt::format("the NVIDIA driver is for CUDA {}.{}, and this build needs {}.0; "
                                 "update the driver",
                                 version / 1000, version % 1000 / 10, cuda_major)};
}

Loaded load() {
  if (Loaded driver = check_driver(); !driver.problem.empty()) return driver;
  const fs::path path = find_module(module_file);
  if (path.empty()) {
    return {.problem = fmt::format(
                "this build has no {}; install the CUDA toolkit and cuDNN, and run `make` again",
                module_file)};
  }
  const std::string cublas = fmt::format("libcublasLt.so.{}", cuda_major);
  if (!preload(cublas, [](void*) { return true; })) {
    return {.problem = missing(cublas, cuda_major == 12 ? "nvidia-cublas-cu12" : "nvidia-cublas")};
  }
  // cuDNN has the same file name whichever CUDA it is for.
  const auto for_our_cuda = [](void* library) {
    auto* version = function_in<size_t()>(library, "cudnnGetCudartVersion");
    return version != nullptr && version() / 1000 == cuda_major;
  };
  if (!preload("libcudnn.so.9", for_our_cuda)) {
    return {.problem = missing("libcudnn.so.9", fmt::format("nvidia-cudnn-cu{}", cuda_major))};
  }
  void* library = open_library(path);
  void* module = library == nullptr ? nullptr : dlsym(library, module_symbol);
  if (module == nullptr) {
    return {.problem = fmt::format("the CUDA module did not load ({}); build it again", dlerror())};
  }
  return {.module = static_cast<const Module*>(module)};
}

}  // namespace

const Loaded& load_module() {
  static const Loaded loaded = load();
  return loaded;
}

void* load_nccl() {
  constexpr const char* name = "libnccl.so.2";
  if (!preload(name, [](void*) { return true; })) {
    refuse("{}.", missing(name, fmt::format("nvidia-nccl-cu{}", cuda_major)));
  }
  return open_library(name);
}

}  // namespace rectifier::backend::cuda
