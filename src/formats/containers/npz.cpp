#include "formats/containers/npz.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "support/fail.hpp"

namespace suture {
namespace {

/// From a header such as `{'descr': '<f4', 'shape': (2, 3), }`, what lies between `opening` and `closing`.
std::string_view field(std::string_view header, std::string_view opening, char closing) {
  const std::size_t start = header.find(opening);
  if (start == std::string_view::npos) return "";
  header.remove_prefix(start + opening.size());
  return header.substr(0, header.find(closing));
}

std::optional<DType> dtype_described(std::string_view description) {
  using enum DType;
  static const std::map<std::string_view, DType> dtypes{
      {"|b1", boolean}, {"|i1", int8},    {"<i2", int16},     {"<i4", int32},      {"<i8", int64},
      {"|u1", uint8},   {"<u2", uint16},  {"<u4", uint32},    {"<u8", uint64},     {"<f2", float16},
      {"<f4", float32}, {"<f8", float64}, {"<c8", complex64}, {"<c16", complex128}};
  const auto found = dtypes.find(description);
  return found == dtypes.end() ? std::nullopt : std::optional(found->second);
}

Ints sizes_in(std::string_view text) {
  Ints sizes;
  for (std::size_t at = 0; (at = text.find_first_not_of(", ")) != std::string_view::npos;) {
    text.remove_prefix(at);
    std::from_chars(text.begin(), text.end(), sizes.emplace_back(-1));
    text.remove_prefix(std::min(text.find(','), text.size()));
  }
  return sizes;
}

}  // namespace

Tensor read_npy(const std::string& bytes, std::string_view place) {
  // The header follows the magic, the version and its own length, and ends with a line break.
  const std::size_t end = bytes.find('\n', bytes.find('}'));
  const std::string_view header = std::string_view(bytes).substr(0, end);
  const std::optional<DType> dtype = dtype_described(field(header, "'descr': '", '\''));
  if (!bytes.starts_with("\x93NUMPY") || end == std::string::npos || !dtype) {
    fail(Status::file, "{} is no array of numbers or bools. Save such arrays with numpy.save or savez.", place);
  }
  Ints shape = sizes_in(field(header, "'shape': (", ')'));
  if (field(header, "'fortran_order': ", ',') != "True")
    return Tensor::from_bytes(*dtype, shape, bytes.substr(end + 1));
  std::ranges::reverse(shape);
  Ints axes(shape.size());
  std::ranges::generate(axes, [axis = std::ssize(shape)]() mutable { return --axis; });
  return Tensor::from_bytes(*dtype, shape, bytes.substr(end + 1)).transposed(axes);
}

std::optional<Tensor> read_npz_array(const Zip& npz, const std::string& name) {
  if (!npz.contains(name + ".npy")) return std::nullopt;
  // An array of zeros compresses better than `Zip::read` allows.
  const FileRange array = npz.range(name + ".npy");
  return read_npy(array.file->read(array.offset, array.length), fmt::format("{}: {}", npz.path(), name));
}

}  // namespace suture
