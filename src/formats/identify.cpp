// Identifies a file by its content, since names mislead: a download saves an error page as `model.onnx`.

#include <algorithm>
#include <array>
#include <cctype>

#include "formats/containers/zip.hpp"
#include "formats/onnx/wire.hpp"
#include "formats/read.hpp"
#include "support/fail.hpp"

namespace suture {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view save_with_graph =
    "Load it in PyTorch, and save the model with torch.export.save or torch.jit.save.";

[[noreturn]] void refuse(const std::string& path, std::string_view what, std::string_view next_step) {
  fail(Status::file, "{} is {}. {}", path, what, next_step);
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

FileKind identify_archive(const Zip& zip) {
  if (zip.contains("serialized_exported_program.json") || zip.contains("archive_format")) {
    return FileKind::exported_program;
  }
  const std::vector<std::string> names = zip.names();
  const auto is_code = [](const std::string& name) { return name.starts_with("code/") && name.ends_with(".py"); };
  const auto has_method = [&](const std::string& name) { return is_code(name) && has(zip.read(name), "def "); };
  if (zip.contains("constants.pkl") && std::ranges::any_of(names, is_code)) {
    if (std::ranges::any_of(names, has_method)) return FileKind::torchscript;
    refuse(zip.path(), "a libtorch nn::Module archive, which has weights but no graph",
           "Build the model in Python, load the weights, and save it with torch.export.save or torch.jit.save.");
  }
  if (zip.contains("data.pkl")) {
    refuse(zip.path(), "a PyTorch checkpoint from torch.save (a state dict or a pickled module), which has no graph",
           save_with_graph);
  }
  refuse(zip.path(), "a zip archive that is no PyTorch model", "Unpack it, and name the model inside.");
}

struct Magic {
  std::size_t offset;
  std::string_view bytes;
  std::string_view what;
  std::string_view next_step;
};

constexpr std::string_view unpack = "Unpack it, and name the model inside.";
constexpr std::string_view convert = "Convert it to ONNX with a tool for that format.";

constexpr auto magics = std::to_array<Magic>({
    {0, "version https://git-lfs", "a Git LFS pointer, not the model that it points to", "Run `git lfs pull`."},
    {0, "\x1f\x8b", "compressed with gzip", unpack},
    {0, "\xfd\x37zXZ", "compressed with xz", unpack},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd", unpack},
    {0, "7z\xbc\xaf", "a 7-Zip archive", unpack},
    {257, "ustar\0"sv, "a tar archive", unpack},
    {257, "ustar  \0"sv, "a tar archive", unpack},
    {0, "GGUF", "a GGUF file, which has weights but no graph", "Export the model that it was made from."},
    {0, "\x89HDF", "an HDF5 file, as Keras saves", convert},
    {4, "TFL3", "a TensorFlow Lite model", convert},
    {4, "ORTM", "in ONNX Runtime's own format", "Use the .onnx file that it was made from."},
    {0, "\x93NUMPY", "a NumPy array", "Name the model instead."},
});

void refuse_known_binary(const std::string& path, std::string_view start) {
  for (const Magic& magic : magics) {
    if (start.substr(std::min(magic.offset, start.size())).starts_with(magic.bytes)) {
      refuse(path, magic.what, magic.next_step);
    }
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    refuse(path, "a Python pickle, such as a checkpoint from an old PyTorch's torch.save, which has no graph",
           save_with_graph);
  }
  if (start.size() > 9 && start.substr(4, 6) == "\0\0\0\0{\""sv) {
    refuse(path, "a safetensors file, which has weights but no graph", save_with_graph);
  }
}

void refuse_text(const std::string& path, std::string start) {
  if (std::ranges::any_of(start, [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; })) return;
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  if (has(start, "<!doctype html") || has(start, "<html") || has(start, "<head") || has(start, "<?xml")) {
    refuse(path, "a web page (HTML or XML), not a model", "Download the file itself, by its raw or download link.");
  }
  if (has(start, "ir_version")) refuse(path, "ONNX in a text format", "Save it as a binary file with onnx.save.");
  refuse(path, "text, not a model", "Open it: a failed download often leaves the server's message.");
}

/// Whether the first field is one that a ModelProto has.
bool begins_as_onnx(std::string_view start) {
  constexpr std::array numbers{1, 5};
  constexpr std::array messages{2, 3, 4, 6, 7, 8, 14, 20, 25, 26};
  const auto header = wire::read_header(start);
  if (!header) return start == "\x08";
  return (header->is_delimited ? std::ranges::count(messages, header->number)
                               : std::ranges::count(numbers, header->number)) > 0;
}

}  // namespace

FileKind identify(const std::string& path) {
  constexpr std::uint64_t telling_bytes = 1024;
  const std::shared_ptr<const File> file = File::open(path);
  if (file->size() == 0) refuse(path, "empty (0 bytes)", "Fetch or save it again.");
  if (Zip::begins(*file)) return identify_archive(Zip(file));
  const std::string start = file->read(0, std::min(file->size(), telling_bytes));
  // The flatbuffer form of a file for mobile devices.
  if (start.size() >= 8 && start.substr(4, 4) == "PTMF") return FileKind::torchscript;
  refuse_known_binary(path, start);
  refuse_text(path, start);
  if (begins_as_onnx(start)) return FileKind::onnx;
  refuse(path, "no ONNX, TorchScript or torch.export file", "Check that it is the model, and was fetched whole.");
}

}  // namespace suture
