#include "formats/pt2/schema.hpp"

#include <fmt/format.h>

#include <charconv>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

namespace suture::pt2 {
namespace {

std::string quote_special_numbers(std::string_view text) {
  std::string quoted;
  quoted.reserve(text.size());
  bool in_string = false;
  while (!text.empty()) {
    std::size_t length = in_string && text.front() == '\\' ? 2 : 1;
    if (text.front() == '"') in_string = !in_string;
    if (!in_string && (text.starts_with("NaN") || text.starts_with("Inf") || text.starts_with("-Inf"))) {
      length = text.find_first_not_of("-InfityNa");
      quoted += fmt::format("\"{}\"", text.substr(0, length));
    } else {
      quoted += text.substr(0, length);
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return quoted;
}

std::int64_t translate(const std::map<std::int64_t, std::int64_t>& table, const Json& number, std::string_view what) {
  const auto found = table.find(integer(number));
  if (found == table.end()) throw Malformed(fmt::format("it names the unknown {} {}", what, integer(number)));
  return found->second;
}

/// Reads sympy's constructor text: `Add(Mul(Integer(2), Symbol('s0', positive=True)), Integer(1))`.
/// The sizes of inputs are linear in their symbols, so sums and products are all it needs.
class SympyParser {
 public:
  explicit SympyParser(std::string_view text) : rest_(text) {}

  std::optional<Dim> expression(int depth = 0) {
    const std::string_view head = up_to('(');
    if (head == "Symbol") {
      up_to('\'');
      const std::string_view name = up_to('\'');
      up_to(')');
      return name.empty() ? std::nullopt : std::optional(Dim::symbol(name));
    }
    if (head == "Integer") {
      const std::string_view digits = up_to(')');
      std::int64_t value = 0;
      if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc{}) return std::nullopt;
      return value;
    }
    if ((head != "Add" && head != "Mul") || depth > 16) return std::nullopt;
    std::optional<Dim> result = expression(depth + 1);
    while (result && skip(", ")) {
      const std::optional<Dim> operand = expression(depth + 1);
      if (!operand) return std::nullopt;
      result = head == "Add" ? *result + *operand : *result * *operand;
    }
    return skip(")") ? result : std::nullopt;
  }

 private:
  std::string_view up_to(char delimiter) {
    const std::string_view taken = rest_.substr(0, rest_.find(delimiter));
    rest_.remove_prefix(std::min(taken.size() + 1, rest_.size()));
    return taken;
  }

  bool skip(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view rest_;
};

Dim symbolic_size(const std::string& expression) {
  // PyTorch 2.5 writes `2*s0 + 1`.
  const bool is_infix = expression.find('(') == std::string::npos;
  const std::optional<Dim> parsed = is_infix ? Dim::parse(expression) : SympyParser(expression).expression();
  return parsed ? *parsed : Dim::fresh();
}

const Json& only_value(const Json& object) {
  if (!object.is_object() || object.size() != 1) throw Malformed("a union does not have exactly one member");
  return object.front();
}

}  // namespace

void limit_json(std::string_view text) {
  constexpr int max_nesting = 1000;
  // PyTorch writes over 12 bytes for each value, but for long lists of numbers.
  const std::size_t max_values = 500'000 + (text.size() / 8);
  int depth = 0;
  std::size_t values = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char sign = text[at];
    if (sign == '\\') ++at;
    if (sign == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = sign == '[' || sign == '{';
    if (sign == ']' || sign == '}') --depth;
    if (opens && ++depth > max_nesting) throw Malformed(fmt::format("its JSON is nested over {} deep", max_nesting));
    if ((opens || sign == ',') && ++values > max_values)
      throw Malformed(fmt::format("its JSON packs over {} values into {} bytes", max_values, text.size()));
  }
}

Json parse_json(const std::string& text) {
  limit_json(text);
  const bool is_plain = text.find("Infinity") == std::string::npos && text.find("NaN") == std::string::npos;
  return is_plain ? Json::parse(text) : Json::parse(quote_special_numbers(text));
}

Union::Union(const Json& object) : value(only_value(object)) { tag = object.begin().key(); }

const std::string& text(const Json& string) { return string.get_ref<const std::string&>(); }

std::string_view text_or_empty(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? text(*found) : std::string_view();
}

std::int64_t integer(const Json& number) {
  if (number.is_number_float()) throw Malformed("an integer does not fit 64 bits");
  return number.is_boolean() ? static_cast<std::int64_t>(number.get<bool>()) : number.get<std::int64_t>();
}

double real(const Json& number) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (number == "Infinity") return infinity;
  if (number == "-Infinity") return -infinity;
  return number == "NaN" ? std::numeric_limits<double>::quiet_NaN() : number.get<double>();
}

std::int64_t scalar_type(const Json& number) {
  // Up to bool, the two enums differ by one.
  if (const std::int64_t value = integer(number); value >= 1 && value <= 12) return value - 1;
  return translate({{13, 15}, {28, 27}, {29, 24}, {30, 23}, {31, 26}, {32, 25}, {33, 44}, {34, 28}, {35, 29}}, number,
                   "dtype");
}

std::int64_t layout(const Json& number) {
  return translate({{7, 0}, {1, 1}, {2, 2}, {3, 4}, {4, 5}, {5, 6}, {6, 3}}, number, "layout");
}

std::int64_t memory_format(const Json& number) {
  return translate({{1, 0}, {2, 2}, {3, 3}, {4, 1}}, number, "memory format");
}

DType dtype_of(const Json& tensor_meta) {
  return dtype_from_torch(scalar_type(tensor_meta.at("dtype"))).value_or(DType::undefined);
}

Dim dimension(const Json& size) {
  const Union choice(size);
  const Dim dim = choice.tag == "as_int" ? integer(choice.value) : symbolic_size(text(choice.value.at("expr_str")));
  if (dim.upper_bound() < 0) throw Malformed("a size is negative");
  return dim;
}

}  // namespace suture::pt2
