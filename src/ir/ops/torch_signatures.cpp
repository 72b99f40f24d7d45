// Signatures of PyTorch's operators, parsed on first use from the table of schemas that the build generates.

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>

#include "ir/ops/signature.hpp"
#include "support/spelling.hpp"

namespace suture {

/// One schema a line, sorted: `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.
extern const std::string_view torch_schemas;

namespace {

using Kind = Parameter::Kind;
constexpr auto npos = std::string_view::npos;

/// Finds `wanted` outside all brackets and quotes.
std::size_t find_outside(std::string_view text, char wanted) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (depth == 0 && c == wanted) return at;
    if (c == '(' || c == '[') ++depth;
    if (c == ')' || c == ']') --depth;
  }
  return npos;
}

std::vector<std::string_view> split_items(std::string_view text) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    const std::size_t comma = find_outside(text, ',');
    items.push_back(text.substr(0, comma));
    text = comma == npos ? "" : text.substr(comma + 2);
  }
  return items;
}

Kind kind_named(std::string_view name) {
  static const std::map<std::string_view, Kind> kinds{
      {"Tensor", Kind::tensor},   {"Scalar", Kind::number},   {"complex", Kind::number},       {"int", Kind::integer},
      {"SymInt", Kind::integer},  {"Layout", Kind::integer},  {"MemoryFormat", Kind::integer}, {"float", Kind::real},
      {"bool", Kind::boolean},    {"SymBool", Kind::boolean}, {"str", Kind::string},           {"Device", Kind::string},
      {"ScalarType", Kind::dtype}};
  const auto found = kinds.find(name);
  return found == kinds.end() ? Kind::any : found->second;
}

/// Reads a type such as `Tensor(a!)`, `int[2]?` or `Tensor?[]`.
void parse_type(std::string_view text, Parameter& parameter) {
  const std::string_view base = text.substr(0, text.find_first_of("([?"));
  parameter.kind = kind_named(base);
  parameter.optional = text.ends_with('?');
  parameter.is_written = text.find('!') != npos;
  if (const std::size_t bracket = find_outside(text, '['); bracket != npos) {
    parameter.is_list = true;
    parameter.length = parse_number<int>(text.substr(bracket + 1, text.find(']', bracket) - bracket - 1)).value_or(0);
  }
  if (parameter.kind == Kind::tensor && text.substr(base.size()).starts_with('(')) {
    // `Tensor(b|a)` may be the `a`.
    const std::string_view letters = text.substr(base.size() + 1);
    parameter.alias = letters.starts_with("b|a") ? 'a' : letters.front();
  }
}

std::optional<AttributeValue> parse_default(std::string_view text, const Parameter& parameter) {
  if (text == "None") return std::nullopt;
  if (text == "True" || text == "False") return std::int64_t{text == "True" ? 1 : 0};
  if (text.starts_with('"')) return std::string(text.substr(1, text.size() - 2));
  if (text.starts_with('[')) {
    Ints items;
    for (const std::string_view item : split_items(text.substr(1, text.size() - 2))) {
      items.push_back(parse_number<std::int64_t>(item).value_or(item == "True" ? 1 : 0));
    }
    return items;
  }
  if (const auto integer = parse_number<std::int64_t>(text); integer && parameter.kind != Kind::real) {
    return parameter.is_list ? AttributeValue(Ints(std::max(parameter.length, 1), *integer)) : AttributeValue(*integer);
  }
  return parse_number<double>(text);
}

std::vector<Parameter> parse_parameters(std::string_view text) {
  std::vector<Parameter> parameters;
  bool keyword_only = false;
  for (const std::string_view item : split_items(text)) {
    if (item == "*") {
      keyword_only = true;
      continue;
    }
    Parameter& parameter = parameters.emplace_back();
    parameter.keyword_only = keyword_only;
    parameter.variadic = item == "...";
    const std::size_t space = find_outside(item, ' ');
    parse_type(item.substr(0, space), parameter);
    if (space == npos) continue;
    const std::size_t equals = item.find('=', space);
    parameter.name = item.substr(space + 1, equals - space - 1);
    parameter.has_default = equals != npos;
    if (parameter.has_default) parameter.default_value = parse_default(item.substr(equals + 1), parameter);
  }
  return parameters;
}

std::string_view name_of(std::string_view schema) { return schema.substr(0, schema.find_first_of(".(")); }

Signature parse_schema(std::string_view schema) {
  const std::string_view name = name_of(schema);
  const std::size_t open = schema.find('(');
  const std::size_t close = open + 1 + find_outside(schema.substr(open + 1), ')');
  Signature signature = open_signature(name);
  signature.family = Signature::Family::torch;
  if (open > name.size()) signature.overload = schema.substr(name.size() + 1, open - name.size() - 1);
  signature.inputs = parse_parameters(schema.substr(open + 1, close - open - 1));
  std::string_view results = schema.substr(close + std::string_view(") -> ").size());
  if (results.starts_with('(') && results.ends_with(')')) results = results.substr(1, results.size() - 2);
  signature.outputs = parse_parameters(results);
  return signature;
}

struct Operator {
  std::vector<std::string_view> schemas;
  std::deque<Signature> signatures;
  std::vector<const Signature*> overloads;
};

std::map<std::string_view, Operator>& operators() {
  static std::map<std::string_view, Operator> by_name = [] {
    std::map<std::string_view, Operator> found;
    for (std::string_view rest = torch_schemas; !rest.empty();) {
      const std::string_view schema = rest.substr(0, rest.find('\n'));
      found[name_of(schema)].schemas.push_back(schema);
      rest.remove_prefix(schema.size() + 1);
    }
    return found;
  }();
  return by_name;
}

}  // namespace

std::span<const Signature* const> torch_overloads(std::string_view name) {
  static std::mutex mutex;
  const auto found = operators().find(name);
  if (found == operators().end()) return {};
  const std::scoped_lock lock(mutex);
  Operator& op = found->second;
  if (op.overloads.empty()) {
    for (const std::string_view schema : op.schemas)
      op.overloads.push_back(&op.signatures.emplace_back(parse_schema(schema)));
  }
  return op.overloads;
}

const Signature* torch_signature(std::string_view name, std::string_view overload) {
  const auto overloads = torch_overloads(name);
  const auto found = std::ranges::find(overloads, overload, &Signature::overload);
  return found == overloads.end() ? nullptr : *found;
}

std::vector<std::string> torch_operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, op] : operators()) names.emplace_back(name);
  return names;
}

bool is_torch_domain(std::string_view domain) {
  constexpr auto domains =
      std::to_array<std::string_view>({"aten", "prim", "prims", "python", "higher_order", "quantized",
                                       "quantized_decomposed", "torchao", "torchvision", "profiler"});
  return std::ranges::find(domains, domain) != domains.end();
}

}  // namespace suture
