// Finds target files, among the built-in ones or on disk.

#include "passes/targets/catalog.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <filesystem>
#include <map>
#include <ranges>

#include "passes/targets/parser.hpp"
#include "support/fail.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

constexpr std::string_view extension = ".target";

std::map<std::string, std::string_view, std::less<>>& embedded_files() {
  static std::map<std::string, std::string_view, std::less<>> files;
  return files;
}

/// The release that a file was written for, where its name does not say. ONNX Runtime's names do.
constexpr auto described_releases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"mnn", "3.6"},
    {"opencv@4", "4.14"},
    {"opencv@5", "5.1"},
    {"openvino", "2026.5"},
    {"qnn", "2.7"},
    {"rknn", "2.3"},
    {"tensorrt", "10.15"},
    {"tract", "0.23"},
});

/// The major and the minor number of a version such as `4.14.0-dev`, with -1 for what is no number.
std::vector<int> parse_version(std::string_view text) {
  std::vector<int> version;
  for (const auto part : std::views::split(text.substr(0, text.find_first_of("-+")), '.') | std::views::take(2))
    version.push_back(parse_number<int>(std::string(std::ranges::begin(part), std::ranges::end(part))).value_or(-1));
  return version.empty() ? std::vector{-1} : version;
}

/// `opencv@4`, taken apart.
struct VersionedName {
  std::string name;
  std::vector<int> version;

  explicit VersionedName(std::string_view id) : name(id.substr(0, id.find('@'))) {
    if (name.size() < id.size()) version = parse_version(id.substr(name.size() + 1));
  }
  friend auto operator<=>(const VersionedName&, const VersionedName&) = default;
};

/// Whether `id` is the file for `wanted`, given that no newer file is. A later release takes what an earlier one did,
/// so it is an error if `wanted` is older than the release that the file describes.
bool is_file_for(const std::string& id, const VersionedName& wanted) {
  const VersionedName known(id);
  if (known.name != wanted.name || std::ranges::count(wanted.version, -1) > 0) return false;
  if (wanted.version.empty()) return true;
  if (wanted.version < known.version) return false;
  const auto* const release = std::ranges::find(described_releases, id, [](const auto& each) { return each.first; });
  if (release == described_releases.end()) return !known.version.empty();
  if (wanted.version >= parse_version(release->second)) return true;
  fail(Status::usage,
       "there is no target for {0} {1}. The nearest is `{2}`, which holds from {3} on. Upgrade {0}, or use that target "
       "and verify the result in your release.",
       wanted.name, fmt::join(wanted.version, "."), id, release->second);
}

std::string resolve(const std::string& id) {
  const std::vector<std::string> ids = built_in_targets();
  if (std::ranges::count(ids, id) > 0) return id;
  const VersionedName wanted(id);
  std::vector<std::string> namesakes;
  for (const std::string& each : ids | std::views::reverse) {
    if (is_file_for(each, wanted)) return each;
    if (VersionedName(each).name == wanted.name) namesakes.insert(namesakes.begin(), each);
  }
  if (!namesakes.empty())
    fail(Status::usage, "there is no target `{}`. Choose from {}.", id, fmt::join(namesakes, ", "));
  std::vector<std::string> names = ids;
  for (const std::string& each : ids) names.push_back(VersionedName(each).name);
  fail(Status::usage, "there is no target `{}`{}\n`suture targets` lists them. The name of your own file ends in {}.",
       id, suggestion(wanted.name, names), extension);
}

struct Location {
  std::filesystem::path path;
  bool is_built_in;
};

/// OpenVINO's versions have slashes, as in `2026.5.1-1-abc-releases/2026/5`.
bool is_path(const std::string& word) { return boost::iends_with(word, extension) || word.find('/') < word.find('@'); }

Location locate(const std::string& name_or_path, const Location& beside) {
  if (!is_path(name_or_path)) return {resolve(name_or_path) + std::string(extension), true};
  return {beside.path.parent_path() / name_or_path, beside.is_built_in};
}

std::string text_at(const Location& location) {
  const std::string path = location.path.string();
  if (location.is_built_in) return std::string(embedded_files().at(location.path.lexically_normal().string()));
  constexpr std::uint64_t max_size = 16 << 20;
  const auto file = File::open(path);
  if (file->size() > max_size) fail(Status::usage, "{} is too large to be a target file. Is it the model?", path);
  return file->read(0, file->size());
}

class Reader {
 public:
  Target read(const Location& location) {
    add(location);
    if (target_.kernels.empty() && !target_.has_other_operators) {
      fail(Status::usage,
           "{} has no operators. List them as `operator Relu, Conv;`, or begin with `extends \"onnx\";`.",
           location.path.string());
    }
    target_.id = (location.is_built_in ? location.path.stem() : location.path).string();
    if (target_.name.empty()) target_.name = location.path.stem().string();
    return std::move(target_);
  }

 private:
  void add(const Location& location) {
    constexpr int max_files = 64;
    if (++file_count_ > max_files) fail(Status::usage, "target files extend each other without end");
    const SourceText source(text_at(location), location.path.string());
    parse_target(
        source, target_,
        {.extend = [&](const std::string& base) { add(locate(base, location)); }, .is_trusted = location.is_built_in});
  }

  Target target_;
  int file_count_ = 0;
};

}  // namespace

BuiltInTargetFile::BuiltInTargetFile(std::string_view path, std::string_view text) {
  embedded_files().emplace(path, text);
}

std::vector<std::string> built_in_targets() {
  std::vector<std::string> ids;
  for (const std::filesystem::path path : embedded_files() | std::views::keys) {
    if (!path.has_parent_path()) ids.push_back(path.stem().string());
  }
  std::ranges::sort(ids, {}, [](const std::string& id) { return VersionedName(id); });
  return ids;
}

const Target& onnxruntime_target() {
  static const Target target = [] {
    Target read = Reader().read({"parts/default.target", true});
    std::erase_if(read.kernels, [](const auto& entry) { return entry.second.front().is_vendors; });
    return read;
  }();
  return target;
}

const Target& standard_target() {
  static const Target target = Reader().read({"onnx.target", true});
  return target;
}

std::shared_ptr<const Target> load_target(const std::string& name_or_path) {
  if (name_or_path.empty()) return {std::shared_ptr<void>(), &onnxruntime_target()};
  Target target = Reader().read(locate(name_or_path, {{}, false}));
  target.is_named = true;
  if (target.id != standard_target().id) target.reference = &onnxruntime_target();
  return std::make_shared<const Target>(std::move(target));
}

}  // namespace suture
