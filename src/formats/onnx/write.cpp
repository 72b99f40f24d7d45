#include "formats/onnx/write.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <ranges>

#include "formats/onnx/encode.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"

namespace suture {
namespace {

/// Protobuf parses no larger message.
constexpr std::uint64_t max_message_bytes = std::numeric_limits<std::int32_t>::max() - 1024;

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// Hands `take` each run of bytes and each weight, in order.
template <class Take>
void for_each_piece(const wire::Writer& message, const Take& take) {
  if (message.size() > max_message_bytes) {
    fail(Status::file, "the model takes {} bytes, and an ONNX file holds at most 2 GB", message.size());
  }
  const std::string_view bytes = message.written();
  std::size_t position = 0;
  for (const wire::Writer::Gap& gap : message.gaps()) {
    take(bytes.substr(position, gap.position - position), &gap.tensor);
    position = gap.position;
  }
  take(bytes.substr(position), nullptr);
}

void append(PendingFile& file, const Tensor& tensor) {
  const std::optional<FileRange> range = tensor.file_range();
  range ? file.append(*range) : file.append(tensor.bytes());
}

void fill(PendingFile& file, const wire::Writer& message) {
  file.expect(message.size());
  for_each_piece(message, [&](std::string_view bytes, const Tensor* weight) {
    file.append(bytes);
    if (weight != nullptr) append(file, *weight);
  });
}

/// Whether replacing `path` would take `file` away from those who read it by its own path. Replacing another hard link
/// of the file does not.
bool is_at(const File& file, const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto entry = [&](const fs::path& name) {
    return fs::weakly_canonical(fs::absolute(name, ignored).parent_path(), ignored) / name.filename();
  };
  const fs::path opened = fs::read_symlink(fmt::format("/proc/self/fd/{}", file.descriptor()), ignored);
  return entry(path) == opened || entry(path) == entry(file.path());
}

/// `path.data`, unless that holds the weights of an input that is to stay.
std::string data_path_for(const Model& model, const std::string& path) {
  std::string data_path = path + ".data";
  if (model.sources.empty() || is_at(*model.sources.front(), path)) return data_path;
  const auto is_needed = [&](const auto& source) { return is_at(*source, data_path); };
  for (int number = 1; std::ranges::any_of(model.sources, is_needed); ++number) {
    data_path = fmt::format("{}.{}.data", path, number);
  }
  return data_path;
}

/// Two files cannot be replaced at once, and between the two an earlier model would name the new weights. So it first
/// is replaced by a model that reads them under a second name. Returns that name, or "" without hard links.
std::string bridge(const Model& model, const std::string& path, const std::string& new_data) {
  std::string second_name = temporary_path_beside(path);
  PendingFile interim(path);
  fill(interim, encode(model, name_of(second_name)).message);
  interim.finish();
  if (::link(new_data.c_str(), second_name.c_str()) != 0) return "";
  interim.commit();
  return second_name;
}

std::uint64_t write_with_data(const Model& model, const std::string& path) {
  const std::string data_path = data_path_for(model, path);
  const EncodedModel encoded = encode(model, name_of(data_path));
  PendingFile file(path);
  fill(file, encoded.message);
  if (encoded.external.empty()) {
    file.commit();
    return file.size();
  }

  PendingFile data(data_path);
  data.expect(encoded.external.back().offset + encoded.external.back().tensor.byte_count());
  for (const auto& [offset, tensor] : encoded.external) {
    data.append(std::string(offset - data.size(), '\0'));
    append(data, tensor);
  }
  const std::string& new_data = data.finish();
  file.finish();
  const std::string second_name = ::access(path.c_str(), F_OK) == 0 ? bridge(model, path, new_data) : "";
  data.commit();
  file.commit();
  if (!second_name.empty()) ::unlink(second_name.c_str());
  return file.size() + data.size();
}

}  // namespace

std::uint64_t write_onnx(const Model& model, const std::string& path) {
  const auto is_output = [&](const auto& data) { return is_at(*data, path); };
  if (model.has_external_data && std::ranges::any_of(model.sources | std::views::drop(1), is_output))
    fail(Status::file, "cannot write {}: it holds the input's weights; name another file", path);
  if (model.has_external_data) return write_with_data(model, path);
  const EncodedModel encoded = encode(model, "");
  if (encoded.message.size() > max_message_bytes) return write_with_data(model, path);
  PendingFile file(path);
  fill(file, encoded.message);
  file.commit();
  return file.size();
}

std::string serialize_onnx(const Model& model) {
  std::string serialized;
  for_each_piece(encode(model, "").message, [&](std::string_view bytes, const Tensor* weight) {
    serialized += bytes;
    if (weight != nullptr) serialized += weight->bytes();
  });
  return serialized;
}

}  // namespace suture
