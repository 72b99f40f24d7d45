#include "ir/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "support/fail.hpp"

namespace suture::elements {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor bytes are used as they lie in the file");

struct BFloat16 {
  std::uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const std::uint32_t to_nearest_even = 0x7FFFU + ((wide >> 16U) & 1U);
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7FC0U : (wide + to_nearest_even) >> 16U);
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

/// A byte that is true when it is not 0; reading such a byte as `bool` would be undefined.
struct Flag {
  std::uint8_t bits = 0;

  Flag() = default;
  explicit Flag(double value) : bits(value != 0 ? 1 : 0) {}
  explicit operator double() const { return bits != 0 ? 1 : 0; }
};

/// Calls `visit` with a value of the C++ type that stores `dtype`.
template <class Visit>
auto with_element_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::boolean: return visit(Flag{});
    case DType::uint8: return visit(std::uint8_t{});
    case DType::int8: return visit(std::int8_t{});
    case DType::uint16: return visit(std::uint16_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::float16: return visit(_Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    default: fail(Status::model, "the elements of a {} tensor cannot be read as numbers", dtype);
  }
}

std::int64_t truncate(double value) {
  constexpr double limit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (value >= limit) return std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::max(value, -limit));
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(truncate(static_cast<double>(value)));
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <class Number>
std::vector<Number> decode(DType dtype, std::string_view bytes) {
  return with_element_type(dtype, [&]<class Element>(Element element) {
    std::vector<Number> values(bytes.size() / sizeof(Element));
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(static_cast<void*>(&element), &bytes[i * sizeof(Element)], sizeof(Element));
      values[i] = convert<Number>(element);
    }
    return values;
  });
}

template <class Number>
std::string encode_as(DType dtype, const std::vector<Number>& values) {
  return with_element_type(dtype, [&]<class Element>(Element element) {
    std::string bytes(values.size() * sizeof(Element), '\0');
    for (std::size_t i = 0; i < values.size(); ++i) {
      element = convert<Element>(values[i]);
      std::memcpy(&bytes[i * sizeof(Element)], &element, sizeof(Element));
    }
    return bytes;
  });
}

struct Axis {
  std::int64_t size;
  std::int64_t stride;
};

/// In tiles, so that a transposed matrix is read from the cache. An element size that is a constant makes each copy one
/// instruction.
void copy_matrix(char* to, const char* from, auto element_size, Axis rows, Axis columns) {
  constexpr std::int64_t tile = 32;
  for (std::int64_t top = 0; top < rows.size; top += tile) {
    for (std::int64_t left = 0; left < columns.size; left += tile) {
      for (std::int64_t row = top; row < std::min(top + tile, rows.size); ++row) {
        for (std::int64_t column = left; column < std::min(left + tile, columns.size); ++column) {
          std::memcpy(to + (((row * columns.size) + column) * element_size),
                      from + (((row * rows.stride) + (column * columns.stride)) * element_size), element_size);
        }
      }
    }
  }
}

}  // namespace

bool convertible(DType dtype) {
  return dtype == DType::boolean || (is_integer(dtype) && bit_width(dtype) >= 8) ||
         (is_floating(dtype) && bit_width(dtype) >= 16);
}

Ints decode_ints(DType dtype, std::string_view bytes) { return decode<std::int64_t>(dtype, bytes); }
Reals decode_reals(DType dtype, std::string_view bytes) { return decode<double>(dtype, bytes); }
std::string encode(DType dtype, const Ints& values) { return encode_as(dtype, values); }
std::string encode(DType dtype, const Reals& values) { return encode_as(dtype, values); }

void scale_runs(std::string& floats, const Reals& scales, std::size_t run) {
  for (std::size_t row = 0; (row + 1) * run * sizeof(float) <= floats.size(); ++row) {
    char* const start = floats.data() + (row * run * sizeof(float));
    const double scale = scales[row % scales.size()];
    for (std::size_t index = 0; index < run; ++index) {
      float element = 0;
      std::memcpy(&element, start + (index * sizeof element), sizeof element);
      element = static_cast<float>(element * scale);
      std::memcpy(start + (index * sizeof element), &element, sizeof element);
    }
  }
}

std::string gather(std::string_view bytes, std::size_t element_size, const Ints& shape, const Ints& strides) {
  const std::int64_t count = std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
  std::string gathered(static_cast<std::size_t>(count) * element_size, '\0');
  const auto from_end = [&](std::size_t back) {
    return back <= shape.size() ? Axis{shape[shape.size() - back], strides[shape.size() - back]} : Axis{1, 0};
  };
  const Axis rows = from_end(2);
  const Axis columns = from_end(1);
  Ints index(std::max<std::size_t>(shape.size(), 2) - 2);
  std::int64_t offset = 0;
  for (std::size_t at = 0; at < gathered.size(); at += rows.size * columns.size * element_size) {
    const char* const from = bytes.data() + (offset * element_size);
    switch (element_size) {
      case 2: copy_matrix(&gathered[at], from, std::integral_constant<std::size_t, 2>(), rows, columns); break;
      case 4: copy_matrix(&gathered[at], from, std::integral_constant<std::size_t, 4>(), rows, columns); break;
      default: copy_matrix(&gathered[at], from, element_size, rows, columns);
    }
    for (std::size_t axis = index.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return gathered;
}

}  // namespace suture::elements
