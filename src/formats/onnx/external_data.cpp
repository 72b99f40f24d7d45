#include "formats/onnx/external_data.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "support/fail.hpp"

namespace suture {
namespace {

namespace fs = std::filesystem;

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

/// Takes Windows' separators, and drops whatever follows a null, as the system would.
fs::path as_path(std::string location) {
  std::ranges::replace(location, '\\', '/');
  return fs::path(location.substr(0, location.find('\0'))).lexically_normal();
}

bool leaves_folder(const fs::path& recorded) {
  if (recorded.empty()) return false;
  return recorded.is_absolute() || *recorded.begin() == ".." || recorded.begin()->string().ends_with(':');
}

/// The longest tail of `recorded` that names a file inside `folder`.
std::optional<fs::path> find_tail(const fs::path& folder, const fs::path& recorded) {
  std::vector<fs::path> parts(recorded.begin(), recorded.end());
  std::optional<fs::path> longest;
  fs::path tail;
  for (; !parts.empty() && !leaves_folder(parts.back()) && tail.native().size() < PATH_MAX; parts.pop_back()) {
    tail = tail.empty() ? parts.back() : parts.back() / tail;
    if (is_file(folder / tail)) longest = tail;
  }
  return longest;
}

/// The one file that is named after the model as exporters name data files, if there is just one.
std::optional<fs::path> find_namesake(const fs::path& model) {
  const std::string name = model.filename();
  const std::string stem = model.stem();
  std::vector<fs::path> found;
  for (const std::string& each : {name + ".data", name + "_data", stem + ".data", stem + ".bin", stem + ".weights"}) {
    if (each != name && is_file(folder_of(model) / each)) found.emplace_back(each);
  }
  return found.size() == 1 ? std::optional(found.front()) : std::nullopt;
}

/// In a Hugging Face cache, the model and its data are both links into one folder of blobs.
bool belongs_with(const fs::path& model, const fs::path& data) {
  const fs::path real = resolved(data);
  const fs::path inside = real.lexically_relative(resolved(folder_of(model)));
  return (!inside.empty() && !leaves_folder(inside)) || real.parent_path() == resolved(model).parent_path();
}

/// Some models keep each of thousands of weights in a file of its own.
void allow_many_open_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

ExternalData::ExternalData(std::string model_path, std::string given_path, FaultLog& log)
    : model_path_(std::move(model_path)), given_path_(std::move(given_path)), log_(&log) {
  std::error_code ignored;
  if (!given_path_.empty() && !fs::exists(given_path_, ignored)) {
    fail(Status::file, "--data names {}, which does not exist", given_path_);
  }
}

ExternalData::Source ExternalData::find(const std::string& location) {
  if (is_file(given_path_)) return {File::open(given_path_), 0, true};
  const fs::path folder = given_path_.empty() ? folder_of(model_path_) : fs::path(given_path_);
  const fs::path recorded = as_path(location);
  const std::string place = "external data " + location;
  std::optional<fs::path> found = find_tail(folder, recorded);
  const bool is_stand_in = !found && given_path_.empty();
  if (is_stand_in) found = find_namesake(model_path_);

  if (!found && leaves_folder(recorded)) {
    log_->refuse(fault::data_outside, place,
                 "the path leads outside the model's folder, so it was not opened. Put the file beside the model, or "
                 "name it with --data.");
  } else if (!found) {
    log_->refuse(fault::data_missing, place,
                 fmt::format("the weights are in this file, which is not in {}. Put it there, or name it with --data.",
                             folder.string()));
  } else if (given_path_.empty() && !belongs_with(model_path_, folder / *found)) {
    log_->refuse(fault::data_outside, place,
                 "it is a link that leads outside the model's folder, so it was not opened. If you trust it, name it "
                 "with --data.");
  } else {
    const fs::path path = folder / *found;
    if (!is_stand_in && (*found != recorded || location.find('\\') != std::string::npos)) {
      log_->repair(fault::data_path, place, fmt::format("the path is wrong here; the file is {}", path.string()));
    }
    if (fs::is_symlink(path))
      log_->repair(fault::data_link, place, "it is a symbolic link, which ONNX's loader refuses");
    return {File::open(path), 0, is_stand_in};
  }
  return {};
}

std::optional<FileRange> ExternalData::range(const std::string& location, std::uint64_t offset, std::uint64_t length) {
  constexpr std::size_t many_files = 100;
  auto entry = sources_.find(location);
  if (entry == sources_.end()) {
    if (sources_.size() == many_files) allow_many_open_files();
    entry = sources_.emplace(location, find(location)).first;
  }
  Source& source = entry->second;
  source.extent = std::max(source.extent, offset + length);
  if (!source.file || offset + length > source.file->size()) return std::nullopt;
  return FileRange{source.file, offset, length};
}

void ExternalData::judge_stand_in(const std::string& location, const Source& source) {
  const std::string place = "external data " + location;
  const std::string& path = source.file->path();
  if (!given_path_.empty() && sources_.size() > 1) {
    fail(Status::usage, "the weights are in {} files, so --data must name their folder", sources_.size());
  }
  if (!given_path_.empty()) return;
  if (sources_.size() == 1 && source.file->size() == source.extent) {
    log_->repair(fault::data_renamed, place, fmt::format("there is no such file, but {} has its very size", path));
    log_->report().note(fmt::format("Assumed that {} is the file that the model calls {}.", path, location));
  } else {
    log_->refuse(fault::data_missing, place,
                 fmt::format("the weights are in this file, which is missing, and {} does not fit them. Put it beside "
                             "the model, or name it with --data.",
                             path));
  }
}

std::vector<std::shared_ptr<const File>> ExternalData::finish() {
  std::vector<std::shared_ptr<const File>> files;
  for (const auto& [location, source] : sources_) {
    if (!source.file) continue;
    files.push_back(source.file);
    if (source.is_stand_in) judge_stand_in(location, source);
    if (source.file->size() >= source.extent || (source.is_stand_in && given_path_.empty())) continue;
    const bool is_pointer =
        source.file->size() < 1024 && source.file->read(0, source.file->size()).find("git-lfs") != std::string::npos;
    log_->refuse(fault::data_short, "external data " + location,
                 is_pointer ? "it is a Git LFS pointer, not the weights. Run `git lfs pull`."
                            : fmt::format("{} is cut short: it has {} bytes of {}. Fetch or save it again.",
                                          source.file->path(), source.file->size(), source.extent));
  }
  return files;
}

}  // namespace suture
