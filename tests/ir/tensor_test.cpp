#include "ir/tensor.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <fstream>
#include <numeric>

#include "formats/containers/saved_tensors.hpp"
#include "support/temporary_folder.hpp"
#include "suture/error.hpp"

using namespace suture;

namespace {

/// The int32 numbers from 0, at an offset that is aligned to nothing, in a file that has lost its name.
FileRange counting(std::int64_t count) {
  constexpr std::uint64_t offset = 4099;
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::string bytes = Tensor::from_ints(DType::int32, {count}, numbers).bytes();
  const TemporaryFolder folder;
  std::ofstream(folder.file("storage"), std::ios::binary) << std::string(offset, '-') << bytes;
  return {File::open(folder.file("storage")), offset, bytes.size()};
}

Tensor view(Ints shape, Ints strides, std::int64_t offset = 0) {
  return view_of_storage(counting(12), DType::int32, std::move(shape), std::move(strides), offset);
}

}  // namespace

TEST_CASE("views of a storage give their elements in row-major order") {
  CHECK(view({2, 2}, {1, 4}, 5).ints() == Ints{5, 9, 6, 10});
  CHECK(view({2, 3}, {1, 0}, 10).ints() == Ints{10, 10, 10, 11, 11, 11});
  CHECK(view({2, 3}, {6, 2}).transposed({1, 0}).reshaped({6}).cast(DType::int8).ints() == Ints{0, 6, 2, 8, 4, 10});
  CHECK(view({}, {}, 11).ints() == Ints{11});
  CHECK(view({0, 3}, {3, 1}, 99).ints().empty());
}

TEST_CASE("a view that leaves its storage is refused") {
  CHECK_THROWS_AS(view({2, 2}, {1, 4}, 7), Error);
  CHECK_THROWS_AS(view({2}, {-1}, 5), Error);
  CHECK_THROWS_AS(view({2}, {1}, -1), Error);
  CHECK_THROWS_AS(view({2}, {1}, INT64_MAX), Error);
  CHECK_THROWS_AS(view({3}, {INT64_MAX}), Error);
  CHECK_THROWS_AS(view({2, 2}, {1}), Error);
  CHECK_THROWS_AS(view({INT64_MAX, 4}, {0, 0}), Error);
}

TEST_CASE("a tensor's data outlives the tensor") {
  const auto outlives = [](Tensor tensor) {
    const std::string expected = tensor.bytes();
    const auto data = tensor.data();
    tensor = Tensor::from_ints(DType::int8, {}, {0});
    return std::string_view(data.get(), expected.size()) == expected;
  };
  CHECK(outlives(view({3, 3}, {3, 1}, 2)));
  CHECK(outlives(view({3, 3}, {1, 3}, 2)));
  CHECK(outlives(view({0}, {1})));
  CHECK(outlives(view({12}, {1}).cast(DType::float64)));
  CHECK(outlives(Tensor::from_ints(DType::int64, {2, 2}, {1, 2, 3, 4})));
  CHECK(outlives(Tensor::from_ints(DType::int64, {2, 2}, {1, 2, 3, 4}).transposed({1, 0})));
}

TEST_CASE("reals that no integer holds are cast without undefined behaviour") {
  const Tensor reals = Tensor::from_reals(DType::float64, {4}, {NAN, INFINITY, -1e300, -2.7});
  CHECK(reals.cast(DType::int64).ints() == Ints{0, INT64_MAX, INT64_MIN, -2});
  CHECK(Tensor::from_bytes(DType::boolean, {1}, "\x07").ints() == Ints{1});
}
