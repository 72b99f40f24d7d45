#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ir/tensor.hpp"

// The leaves of the JSON that `torch.export.save` writes: unions, numbers, enums and sizes.
namespace suture::pt2 {

using Json = nlohmann::json;

/// The JSON is not what PyTorch writes. The reader adds the path and the advice.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Refuses deep nesting, over which the reader would recurse, and masses of tiny values, each of which would cost some
/// fifty bytes.
void limit_json(std::string_view text);
/// Within those limits. Also takes Python's bare `Infinity`, `-Infinity` and `NaN`, which become strings.
Json parse_json(const std::string& text);

/// An object with a single key, such as `{"as_int": 3}`.
struct Union {
  explicit Union(const Json& object);

  std::string_view tag;
  const Json& value;
};

const std::string& text(const Json& string);
/// The string under `key`; empty if there is none.
std::string_view text_or_empty(const Json& object, std::string_view key);
std::int64_t integer(const Json& number);
double real(const Json& number);

// From the file's enums to c10's.
std::int64_t scalar_type(const Json& number);
std::int64_t layout(const Json& number);
std::int64_t memory_format(const Json& number);

/// `undefined` if ONNX has no such type.
DType dtype_of(const Json& tensor_meta);
/// A SymInt. An expression that cannot be read is a fresh size.
Dim dimension(const Json& size);

}  // namespace suture::pt2
