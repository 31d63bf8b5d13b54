#include "base/modules.h"

#include <dlfcn.h>

#include <vector>

namespace rectifier {

namespace fs = std::filesystem;

fs::path find_module(const char* name) {
  std::error_code error;
  std::vector<fs::path> files{fs::read_symlink("/proc/self/exe", error)};
  static const char in_this_file = 0;
  Dl_info here{};
  if (dladdr(&in_this_file, &here) != 0 && fs::path(here.dli_fname).is_absolute()) {
    files.insert(files.begin(), here.dli_fname);
  }
  for (const fs::path& file : files) {
    for (const char* folder : {".", "../lib"}) {
      fs::path path = file.parent_path() / folder / name;
      if (fs::exists(path, error)) return path;
    }
  }
  return {};
}

}  // namespace rectifier
