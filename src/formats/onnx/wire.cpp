#include "formats/onnx/wire.hpp"

#include <array>
#include <bit>

#include "support/fail.hpp"

namespace suture::wire {
namespace {

enum Encoding : std::uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

std::optional<std::uint64_t> read_varint(std::string_view bytes, std::size_t& position) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && position < bytes.size(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes[position++]);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

void add_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) bytes.push_back(static_cast<char>(value | 0x80U));
  bytes.push_back(static_cast<char>(value));
}

void add_tag(std::string& bytes, int number, Encoding encoding) {
  add_varint(bytes, (static_cast<std::uint64_t>(number) << 3U) | encoding);
}

}  // namespace

std::optional<Header> read_header(std::string_view bytes) {
  Header header;
  const auto tag = read_varint(bytes, header.size);
  if (!tag || *tag < 8 || *tag > UINT32_MAX) return std::nullopt;
  header.number = static_cast<int>(*tag >> 3U);
  const std::uint64_t encoding = *tag & 7U;
  if (encoding == fixed32 || encoding == fixed64) {
    header.payload_size = encoding == fixed32 ? 4 : 8;
    return header;
  }
  const auto value = read_varint(bytes, header.size);
  if (!value || (encoding != varint && encoding != delimited)) return std::nullopt;
  header.is_delimited = encoding == delimited;
  if (header.is_delimited) header.payload_size = *value;
  return header;
}

std::optional<Split> split(std::string_view message, int number) {
  Split parts;
  while (!message.empty()) {
    const auto header = read_header(message);
    if (!header || header->payload_size > message.size() - header->size) return std::nullopt;
    const std::string_view field = message.substr(0, header->size + header->payload_size);
    if (header->number == number && header->is_delimited) {
      parts.payloads.push_back(field.substr(header->size));
    } else {
      parts.rest += field;
    }
    message.remove_prefix(field.size());
  }
  return parts;
}

void Writer::integer(int number, std::int64_t value) {
  add_tag(bytes_, number, varint);
  add_varint(bytes_, static_cast<std::uint64_t>(value));
}

void Writer::real(int number, float value) {
  static_assert(std::endian::native == std::endian::little);
  add_tag(bytes_, number, fixed32);
  bytes_.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), sizeof value);
}

void Writer::bytes(int number, std::string_view value) {
  add_tag(bytes_, number, delimited);
  add_varint(bytes_, value.size());
  bytes_ += value;
}

void Writer::unless_empty(int number, std::string_view value) {
  if (!value.empty()) bytes(number, value);
}

void Writer::tensor_bytes(int number, const Tensor& tensor) {
  if (tensor.byte_count() <= max_small_bytes) return bytes(number, tensor.bytes());
  add_tag(bytes_, number, delimited);
  add_varint(bytes_, tensor.byte_count());
  gaps_.push_back({bytes_.size(), tensor});
  gap_bytes_ += tensor.byte_count();
}

Writer::Mark Writer::open(int number) {
  constexpr int max_depth = 100;
  if (++depth_ > max_depth) {
    fail(Status::model,
         "the model nests more than 31 branches or loops, and no runtime can parse such an ONNX file. Flatten the "
         "longest chain of `if` and `elif`.");
  }
  add_tag(bytes_, number, delimited);
  // Nearly every message has a length of one byte; `close` makes room for the others.
  bytes_.push_back(0);
  return {bytes_.size() - 1, gaps_.size(), size()};
}

void Writer::close(const Mark& start) {
  --depth_;
  const std::uint64_t length = size() - start.size;
  if (length < 0x80) {
    bytes_[start.position] = static_cast<char>(length);
    return;
  }
  std::string prefix;
  add_varint(prefix, length);
  bytes_.replace(start.position, 1, prefix);
  for (std::size_t index = start.gap_count; index < gaps_.size(); ++index) gaps_[index].position += prefix.size() - 1;
}

}  // namespace suture::wire
