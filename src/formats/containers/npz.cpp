#include "formats/containers/npz.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture {
namespace {

/// The dict that describes an array, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class Header {
 public:
  /// Writers other than NumPy space and quote it in their own ways.
  explicit Header(std::string_view text) : text_(text) {
    std::erase_if(text_, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    std::ranges::replace(text_, '"', '\'');
  }

  std::optional<DType> dtype() const {
    using enum DType;
    static const std::map<std::string_view, DType> dtypes{
        {"b1", boolean}, {"i1", int8},    {"i2", int16},     {"i4", int32},      {"i8", int64},
        {"u1", uint8},   {"u2", uint16},  {"u4", uint32},    {"u8", uint64},     {"f2", float16},
        {"f4", float32}, {"f8", float64}, {"c8", complex64}, {"c16", complex128}};
    std::string_view code = field("'descr':'", "'").value_or("");
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    const auto found = dtypes.find(code);
    return found == dtypes.end() ? std::nullopt : std::optional(found->second);
  }

  bool is_big_endian() const { return field("'descr':'>", "'").has_value(); }

  std::optional<bool> is_column_major() const {
    const auto word = field("'fortran_order':", ",}");
    return word == "True" || word == "False" ? std::optional(word == "True") : std::nullopt;
  }

  std::optional<Ints> shape() const {
    std::optional<std::string_view> text = field("'shape':(", ")");
    if (!text) return std::nullopt;
    if (text->ends_with(',')) text->remove_suffix(1);
    Ints sizes;
    for (const auto part : std::views::split(*text, ',')) {
      const std::string_view word(part.begin(), part.end());
      // Python 2 wrote `2L`.
      const auto size = parse_number<std::int64_t>(word.substr(0, word.size() - (word.ends_with('L') ? 1 : 0)));
      if (!size) return std::nullopt;
      sizes.push_back(*size);
    }
    return sizes;
  }

 private:
  /// What lies between `opening` and the first of `closers`.
  std::optional<std::string_view> field(std::string_view opening, std::string_view closers) const {
    const std::size_t start = text_.find(opening);
    if (start == std::string::npos) return std::nullopt;
    const std::string_view rest = std::string_view(text_).substr(start + opening.size());
    const std::size_t end = rest.find_first_of(closers);
    return end == std::string_view::npos ? std::nullopt : std::optional(rest.substr(0, end));
  }

  std::string text_;
};

/// Takes the magic, the version, the header's length and the header off `bytes`, unless they are cut short.
std::optional<Header> take_header(std::string_view& bytes) {
  constexpr std::size_t version_at = 6;
  constexpr std::size_t length_at = 8;
  if (bytes.size() < length_at) return std::nullopt;
  const std::size_t start = length_at + (bytes[version_at] == 1 ? 2 : 4);
  std::size_t length = 0;
  for (const unsigned char byte : bytes.substr(length_at, start - length_at) | std::views::reverse)
    length = (length << 8U) | byte;
  if (bytes.size() < start + length) return std::nullopt;
  Header header(bytes.substr(start, length));
  bytes.remove_prefix(start + length);
  return header;
}

std::string byte_swapped(std::string elements, DType dtype) {
  const int width = bit_width(dtype) / (is_complex(dtype) ? 16 : 8);
  for (auto at = elements.begin(); elements.end() - at >= width; at += width) std::reverse(at, at + width);
  return elements;
}

Tensor from_column_major(DType dtype, Ints shape, std::string elements) {
  std::ranges::reverse(shape);
  Ints axes(shape.size());
  std::ranges::generate(axes, [axis = std::ssize(shape)]() mutable { return --axis; });
  return Tensor::from_bytes(dtype, std::move(shape), std::move(elements)).transposed(axes);
}

/// `Zip` takes the `model/` of `model/input:0.npy` for a top folder if all names begin with it.
std::string entry_of(const Zip& npz, const std::string& name) {
  const std::string whole = name + ".npy";
  return whole.starts_with(npz.top_folder()) ? whole.substr(npz.top_folder().size()) : whole;
}

}  // namespace

Tensor read_npy(std::string_view bytes, std::string_view place) {
  if (!bytes.starts_with("\x93NUMPY")) fail(Status::file, "{} is no .npy file. Save one array with numpy.save.", place);
  const std::optional<Header> header = take_header(bytes);
  const std::optional<Ints> shape = header ? header->shape() : std::nullopt;
  const std::optional<bool> is_column_major = header ? header->is_column_major() : std::nullopt;
  if (!header || !shape || !is_column_major)
    fail(Status::file, "{} is cut short or damaged: its header cannot be read. Save it again.", place);
  const std::optional<DType> dtype = header->dtype();
  if (!dtype)
    fail(Status::file, "{} is no array of numbers or bools. Save such arrays with numpy.save or savez.", place);
  std::string elements(bytes);
  if (header->is_big_endian()) elements = byte_swapped(std::move(elements), *dtype);
  try {
    return *is_column_major ? from_column_major(*dtype, *shape, std::move(elements))
                            : Tensor::from_bytes(*dtype, *shape, std::move(elements));
  } catch (const Error& error) {
    fail(Status::file, "{}: {}", place, error.what());
  }
}

bool has_npz_array(const Zip& npz, const std::string& name) { return npz.contains(entry_of(npz, name)); }

std::optional<Tensor> read_npz_array(const Zip& npz, const std::string& name) {
  if (!has_npz_array(npz, name)) return std::nullopt;
  // An array of zeros compresses better than `Zip::read` allows.
  const FileRange array = npz.range(entry_of(npz, name));
  return read_npy(array.file->read(array.offset, array.length), fmt::format("{}: {}", npz.path(), name));
}

}  // namespace suture
