#include "formats/onnx/wire.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

using namespace suture;
using namespace std::string_view_literals;

TEST_CASE("a message that is cut inside a field is refused") {
  wire::Writer writer;
  std::vector<std::size_t> ends{0};
  writer.integer(1, -1);
  ends.push_back(writer.size());
  writer.real(2, 1.5F);
  ends.push_back(writer.size());
  writer.message(300, [&] { writer.bytes(1, std::string(200, 'a')); });
  ends.push_back(writer.size());

  for (std::size_t length = 0; length <= writer.size(); ++length) {
    // A copy of just that length, so that AddressSanitizer sees a read past its end.
    const std::vector<char> cut(writer.written().data(), writer.written().data() + length);
    CHECK(wire::split({cut.data(), cut.size()}, 300).has_value() == (std::ranges::count(ends, length) == 1));
  }
  const wire::Split whole = wire::split(writer.written(), 300).value();
  CHECK(whole.rest == writer.written().substr(0, ends[2]));
  CHECK(wire::split(whole.payloads.at(0), 1)->payloads.at(0) == std::string(200, 'a'));
}

TEST_CASE("impossible headers are refused") {
  CHECK_FALSE(wire::read_header("\x00\x00"sv));                                        // field 0
  CHECK_FALSE(wire::read_header("\x0b\x00"sv));                                        // a group
  CHECK_FALSE(wire::read_header("\x80\x80\x80\x80\x10\x00"sv));                        // a tag of 33 bits
  CHECK_FALSE(wire::read_header("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"));  // a number of 11 bytes
  CHECK_FALSE(wire::split("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 1));         // a length that wraps around
}

TEST_CASE("a gap keeps its place when the lengths before it grow") {
  const std::string weight(20'000, 'w');
  const auto write = [&](bool with_gap) {
    wire::Writer writer;
    writer.message(1, [&] {
      writer.message(2, [&] {
        with_gap ? writer.tensor_bytes(9, Tensor::from_bytes(DType::uint8, {20'000}, weight)) : writer.bytes(9, weight);
        writer.integer(3, 7);
      });
    });
    return writer;
  };
  const wire::Writer gapped = write(true);
  CHECK(std::string(gapped.written()).insert(gapped.gaps().at(0).position, weight) == write(false).written());
}
