#include "formats/onnx/source_line.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace suture {
namespace {

constexpr auto npos = std::string_view::npos;

/// The frames of a stack trace that lie outside PyTorch, as `model.py:12`. `marker` separates a file's name from its
/// line.
std::vector<std::string> user_frames(std::string_view trace, std::string_view marker) {
  std::vector<std::string> frames;
  for (std::size_t at = 0; (at = trace.find(marker)) != npos;) {
    std::string_view path = trace.substr(0, at);
    path.remove_prefix(path.find_last_of("\n\"") + 1);
    trace.remove_prefix(at + marker.size());
    const std::string_view line = trace.substr(0, trace.find_first_not_of("0123456789"));
    if (line.empty() || path.find("/torch/") != npos || path.find("\\torch\\") != npos) continue;
    frames.push_back(fmt::format("{}.py:{}", path.substr(path.find_last_of("/\\") + 1), line));
  }
  return frames;
}

std::string source_of(Annotations& annotations) {
  Properties& metadata = annotations.metadata;
  const auto find = [&](std::string_view key) {
    return std::ranges::find(metadata, key, &Properties::value_type::first);
  };
  if (const auto own = find("suture.source"); own != metadata.end()) {
    std::string source = std::move(own->second);
    metadata.erase(own);
    return source;
  }
  // The dynamo exporter lists the innermost call last, and the TorchScript exporter first.
  if (const auto trace = find("pkg.torch.onnx.stack_trace"); trace != metadata.end()) {
    if (const auto frames = user_frames(trace->second, ".py\", line "); !frames.empty()) return frames.back();
  }
  for (const std::string_view marker : {".py(", ".py\", line "}) {
    if (const auto frames = user_frames(annotations.doc, marker); !frames.empty()) return frames.front();
  }
  return "";
}

}  // namespace

std::shared_ptr<const Origin> take_origin(Annotations& annotations) {
  std::string source = source_of(annotations);
  return source.empty() ? nullptr : std::make_shared<const Origin>(Origin{std::move(source), ""});
}

}  // namespace suture
