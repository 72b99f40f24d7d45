#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.hpp"

// Protobuf's framing. The library holds a whole message in memory, and none over 2 GB, so weights go around it.
namespace suture::wire {

/// A weight of more bytes than this stays in its file until it is written.
inline constexpr std::uint64_t max_small_bytes = 1024;
/// The most bytes that a tag and a length or a number take.
inline constexpr std::size_t max_header_bytes = 20;

/// What precedes the payload of a field.
struct Header {
  int number = 0;
  /// Whether the payload is a message, a string or a packed list.
  bool is_delimited = false;
  std::size_t size = 0;
  std::uint64_t payload_size = 0;
};

/// Nothing if `bytes` start with no whole header.
std::optional<Header> read_header(std::string_view bytes);

/// A message taken apart.
struct Split {
  /// The payloads of the field asked for.
  std::vector<std::string_view> payloads;
  /// A message of all the other fields.
  std::string rest;
};

/// Nothing if `message` is malformed.
std::optional<Split> split(std::string_view message, int number);

/// Builds a message, with gaps where its weights go.
class Writer {
 public:
  struct Gap {
    std::size_t position;
    Tensor tensor;
  };

  void integer(int number, std::int64_t value);
  void real(int number, float value);
  void bytes(int number, std::string_view value);
  void unless_empty(int number, std::string_view value);
  void tensor_bytes(int number, const Tensor& tensor);
  /// Adds fields that are serialized already.
  void fields(std::string_view serialized) { bytes_ += serialized; }

  /// Nests the fields that `write` adds. Throws an Error past the depth that Protobuf parses.
  template <class Write>
  void message(int number, const Write& write) {
    const Mark start = open(number);
    write();
    close(start);
  }

  /// Without the gaps.
  const std::string& written() const { return bytes_; }
  std::string take() && { return std::move(bytes_); }
  const std::vector<Gap>& gaps() const { return gaps_; }
  /// With the gaps.
  std::uint64_t size() const { return bytes_.size() + gap_bytes_; }

 private:
  struct Mark {
    std::size_t position;
    std::size_t gap_count;
    std::uint64_t size;
  };
  Mark open(int number);
  void close(const Mark& start);

  std::string bytes_;
  std::vector<Gap> gaps_;
  std::uint64_t gap_bytes_ = 0;
  int depth_ = 0;
};

}  // namespace suture::wire
