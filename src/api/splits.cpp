#include "api/splits.h"

#include "api/job.h"
#include "base/files.h"
#include "train/run_folder.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;

constexpr const char* split_key = "split";

/// The mark comes from a file, so it is hashed and never used as a name.
fs::path kept_split(const std::string& mark) {
  return cache_folder() / "splits" / (fingerprint(mark) + ".csv");
}

}  // namespace

void tie_to_split(model::Model& model, const fs::path& split, bool keep) {
  const MappedFile file(split);
  const std::string& mark = model.extra[split_key] = fingerprint(file.text());
  const fs::path copy = kept_split(mark);
  std::error_code error;
  if (!keep || fs::exists(copy, error)) return;
  try {
    fs::create_directories(copy.parent_path(), error);
    write_file(copy, file.text());
  } catch (const Error&) {
    return;  // The run's own file still serves.
  }
}

fs::path split_of(const model::Model& model, const fs::path& file) {
  const auto mark = model.extra.find(split_key);
  if (mark == model.extra.end()) return {};
  const fs::path beside = train::RunFiles{fs::canonical(file).parent_path()}.split();
  const bool own =
      fs::is_regular_file(beside) && fingerprint(MappedFile(beside).text()) == mark->second;
  return own ? beside : kept_split(mark->second);
}

}  // namespace rectifier::api
