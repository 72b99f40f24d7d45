// The format of target files, which docs/reference/rules.md describes.

#include "passes/targets/parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>
#include <set>

#include "formats/onnx/ir_version.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/targets/defects.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/language/lexer.hpp"
#include "rewrite/language/parser.hpp"
#include "rewrite/language/text_rule.hpp"
#include "support/spelling.hpp"
#include "suture/error.hpp"

namespace suture {
namespace {

using language::Token;

constexpr int format_version = 1;
/// Above any opset, rank or version number.
constexpr int max_number = 1000;
constexpr int max_min_rank = 4;

/// Every version of a standard operator, the newest first. None for a vendor's.
std::vector<const Signature*> versions_of(std::string_view name) {
  std::vector<const Signature*> found;
  for (const Signature* each = standard_operator(name); each != nullptr;
       each = onnx_signature(each->op_type, each->since_version - 1, each->domain)) {
    found.push_back(each);
  }
  if (const Signature* newest = onnx_signature(name, newest_opset())) found.insert(found.begin(), newest);
  return found;
}

class Parser : language::TokenStream {
 public:
  Parser(const SourceText& source, Target& target, const TargetParsing& options)
      : TokenStream(source), target_(&target), options_(&options) {}

  void run() {
    if (!accept("version")) expected(fmt::format("`version {};`, with which a target file begins", format_version));
    if (const Token& given = peek(); integer(1, INT32_MAX) > format_version)
      fail(given, fmt::format("this suture reads target files of version {}. Upgrade it", format_version));
    end_statement();
    while (!at_end()) statement();
    // A file's rules come before those of the files that it extends.
    if (target_->rules != nullptr) rules_.add(*target_->rules);
    target_->rules = std::make_shared<const RuleSet>(std::move(rules_));
  }

 private:
  using Statements = std::map<std::string, void (*)(Parser&), std::less<>>;

  static const Statements& statements() {
    using enum Defect::Kind;
    static const Statements all{
        {"extends", [](Parser& p) { p.extends(); }},
        {"name", [](Parser& p) { p.target_->name = p.string(); }},
        {"description", [](Parser& p) { p.target_->description = p.string(); }},
        {"evidence", [](Parser& p) { p.target_->was_run = p.either("run", "documentation"); }},
        {"runtime", [](Parser& p) { p.target_->runtime = p.string(); }},
        {"tolerance", [](Parser& p) { p.target_->tolerance = p.real(); }},
        {"opsets", [](Parser& p) { p.opsets(); }},
        {"preferred_opset", [](Parser& p) { p.preferred_opset(); }},
        {"ir_version", [](Parser& p) { p.target_->ir_version = p.integer(oldest_ir_version, max_number); }},
        {"fixed_sizes", [](Parser& p) { p.target_->fixed_sizes = p.flag(); }},
        {"local_functions", [](Parser& p) { p.target_->local_functions = p.flag(); }},
        {"widens_float16", [](Parser& p) { p.target_->widens_float16 = p.flag(); }},
        {"empty_tensors", [](Parser& p) { p.target_->empty_tensors = p.flag(); }},
        {"private_constants", [](Parser& p) { p.target_->private_constants = p.flag(); }},
        {"private_buffers", [](Parser& p) { p.target_->private_buffers = p.flag(); }},
        {"largest_float", [](Parser& p) { p.target_->largest_float = p.real(); }},
        {"store", [](Parser& p) { p.store(); }},
        {"min_rank", [](Parser& p) { p.target_->min_rank = p.integer(0, max_min_rank); }},
        {"max_rank", [](Parser& p) { p.target_->max_rank = p.integer(1, max_number); }},
        {"dtypes", [](Parser& p) { p.target_->dtypes = p.several(&Parser::dtype); }},
        {"operator", [](Parser& p) { p.kernel(); }},
        {"remove", [](Parser& p) { p.remove(); }},
        {"limit", [](Parser& p) { p.limit(); }},
        {"refuses", [](Parser& p) { p.defect(refused); }},
        {"miscomputes", [](Parser& p) { p.defect(miscomputed); }},
        {"avoid", [](Parser& p) { p.defect(avoided); }},
        {"allows", [](Parser& p) { p.defect(allowed); }},
        {"rule", [](Parser& p) { p.rule(); }},
    };
    return all;
  }

  void statement() {
    const auto found = statements().find(peek().text);
    if (found == statements().end()) {
      expected("a statement such as `operator`",
               suggestion(peek().text, statements() | ranges::views::keys | ranges::to<std::vector<std::string>>()));
    }
    take();
    found->second(*this);
    end_statement();
  }

  void end_statement() {
    if (!accept(";")) source().fail_at(end_of_previous(), "expected `;` to end the statement");
  }

  [[noreturn]] void fail(const Token& token, std::string_view message) const {
    source().fail_at(token.offset, message);
  }

  // Values

  std::string string() {
    if (!std::holds_alternative<std::string>(peek().literal)) expected("text in quotes");
    return std::get<std::string>(take().literal);
  }

  int integer(std::int64_t least, std::int64_t most) {
    const auto* value = std::get_if<std::int64_t>(&peek().literal);
    if (value == nullptr) expected("a whole number");
    if (*value < least || *value > most) fail(peek(), fmt::format("expected a number from {} to {}", least, most));
    take();
    return static_cast<int>(*value);
  }

  int count() { return integer(0, max_number); }

  std::int64_t signed_integer() {
    const int sign = accept("-") ? -1 : 1;
    if (!std::holds_alternative<std::int64_t>(peek().literal)) expected("a whole number");
    return sign * std::get<std::int64_t>(take().literal);
  }

  double real() {
    if (std::holds_alternative<double>(peek().literal)) return std::get<double>(take().literal);
    if (!std::holds_alternative<std::int64_t>(peek().literal)) expected("a number");
    return static_cast<double>(std::get<std::int64_t>(take().literal));
  }

  bool either(std::string_view yes, std::string_view no) {
    if (!at(yes) && !at(no)) expected(fmt::format("`{}` or `{}`", yes, no));
    return take().text == yes;
  }

  bool flag() { return (!at("true") && !at("false")) || either("true", "false"); }

  DType dtype() {
    const std::optional<DType> found = at_name() ? parse_dtype(peek().text) : std::nullopt;
    if (!found) expected("a dtype such as `float32`");
    take();
    return *found;
  }

  Token name() { return take_name(); }

  Token operator_name() {
    const Token token = take_name();
    const bool is_vendors = token.text.find("::") != std::string_view::npos;
    if (!options_->is_trusted && !is_vendors && standard_operator(token.text) == nullptr) {
      const std::string nearest = suggestion(token.text, onnx_operator_names());
      fail(token, fmt::format("ONNX has no operator `{}`{}", token.text,
                              nearest.empty() ? "; write a vendor's as `domain::Name`" : nearest));
    }
    return token;
  }

  /// `a, b, c`
  template <class Read>
  std::vector<std::invoke_result_t<Read, Parser&>> several(Read read) {
    std::vector<std::invoke_result_t<Read, Parser&>> items;
    do {
      items.push_back(std::invoke(read, *this));
    } while (accept(",") && !at("]"));
    return items;
  }

  /// `[a, b, c]`
  template <class Read>
  auto list(Read read) {
    expect("[");
    auto items = several(read);
    expect("]");
    return items;
  }

  // Statements

  void extends() {
    const Token& base = peek();
    const std::string name_or_path = string();
    try {
      options_->extend(name_or_path);
    } catch (const Error& error) {
      // A mistake within that file has its own place.
      if (std::string_view(error.what()).ends_with('^')) throw;
      fail(base, error.what());
    }
    listed_here_.clear();
  }

  void opsets() {
    target_->min_opset = integer(1, rule_opset);
    expect("to");
    target_->max_opset = integer(std::max(target_->min_opset, oldest_target_opset), max_number);
    if (target_->preferred_opset < target_->min_opset || target_->preferred_opset > target_->max_opset)
      target_->preferred_opset = 0;
  }

  void preferred_opset() {
    target_->preferred_opset =
        integer(std::max(target_->min_opset, oldest_target_opset), std::min(target_->max_opset, rule_opset));
  }

  void store() {
    const std::vector<DType> stored = several(&Parser::dtype);
    expect("as");
    const Token& word = peek();
    const DType held = dtype();
    for (const DType each : stored) {
      const bool is_number = is_floating(each) || is_integer(each) || each == DType::boolean;
      if (!is_number || each == held || (held != DType::float32 && (held != DType::int32 || is_floating(each))))
        fail(word, fmt::format("{} cannot be stored as {}. Store floats as float32, and integers as int32 or float32",
                               each, held));
      target_->stored_as[each] = held;
    }
  }

  static std::string key_of(const Token& op) { return std::string(op.text.substr(op.text.starts_with("::") ? 2 : 0)); }

  /// Fails unless some version of each standard operator has `word` among its `names`.
  template <class Names>
  void require_known(const Token& word, const std::vector<Token>& operators, std::string_view kind, Names names) const {
    if (options_->is_trusted) return;
    for (const Token& op : operators) {
      std::vector<std::string> known;
      for (const Signature* version : versions_of(op.text)) names(*version, known);
      if (std::ranges::count(known, word.text) == 0)
        fail(word, fmt::format("{} has no {} `{}`{}", op.text, kind, word.text, suggestion(word.text, known)));
    }
  }

  void kernel() {
    if (accept("*")) {
      target_->has_other_operators = true;
      return;
    }
    const std::vector<Token> operators = several(&Parser::operator_name);
    Kernel parsed;
    while (at_name() && at("=", 1)) {
      const Token key = take();
      take();
      if (key.text == "versions") {
        parsed.versions = list(&Parser::count);
      } else if (key.text == "dtypes") {
        parsed.dtypes = list(&Parser::dtype);
      } else {
        require_known(key, operators, "type variable", [](const Signature& version, std::vector<std::string>& known) {
          known.insert(known.end(), {"versions", "dtypes"});
          for (const Parameter& each : version.inputs) known.push_back(each.type_variable);
          for (const Parameter& each : version.outputs) known.push_back(each.type_variable);
        });
        parsed.type_variables[std::string(key.text)] = list(&Parser::dtype);
      }
    }
    for (const Token& op : operators) {
      parsed.is_vendors = op.text.find("::") != std::string_view::npos && !op.text.starts_with("ai.onnx");
      std::vector<Kernel>& kernels = target_->kernels[key_of(op)];
      if (listed_here_.insert(op.text).second) kernels.clear();
      kernels.push_back(parsed);
    }
  }

  void remove() {
    for (const Token& op : several(&Parser::operator_name)) target_->kernels[key_of(op)].clear();
  }

  /// Of the kind that the operator's schema has, so that `1` serves for a real.
  AttributeValue attribute_value(const Parameter* declared) {
    using Kind = Parameter::Kind;
    const bool is_text = std::holds_alternative<std::string>(peek().literal);
    if (declared != nullptr ? declared->is_list : at("[")) return list(&Parser::signed_integer);
    if (declared != nullptr ? declared->kind == Kind::string : is_text) return string();
    if (declared != nullptr && declared->kind == Kind::dtype) return static_cast<std::int64_t>(dtype());
    const bool has_point = std::holds_alternative<double>(peek(at("-") ? 1 : 0).literal);
    if (declared != nullptr ? declared->kind != Kind::real : !has_point) return signed_integer();
    return accept("-") ? -real() : real();
  }

  const Parameter* declared_attribute(const Token& key, const std::vector<Token>& operators) const {
    const std::vector<const Signature*> versions = versions_of(operators.front().text);
    if (versions.empty()) return nullptr;
    require_known(key, operators, "attribute", [](const Signature& version, std::vector<std::string>& known) {
      for (const Parameter& each : version.attributes) known.push_back(each.name);
    });
    const auto has_it = [&](const Signature* version) { return version->attribute(key.text) != nullptr; };
    const auto found = std::ranges::find_if(versions, has_it);
    const Parameter* declared = found != versions.end() ? (*found)->attribute(key.text) : nullptr;
    if (declared != nullptr && declared->is_list && declared->kind != Parameter::Kind::integer)
      fail(key, "`limit` cannot list the values of this attribute. Write a pattern with `refuses`");
    return declared;
  }

  void limit() {
    const std::vector<Token> operators = several(&Parser::operator_name);
    Limit parsed;
    if (at(";")) expected("what is allowed, such as `mode=[\"nearest\"]`");
    while (at_name() && at("=", 1)) {
      const Token key = take();
      take();
      if (key.text == "dtypes") {
        parsed.dtypes = list(&Parser::dtype);
      } else if (key.text == "ranks") {
        parsed.ranks = list(&Parser::count);
      } else if (key.text == "constant") {
        for (const Token& input : list(&Parser::name)) {
          require_known(input, operators, "input", [](const Signature& version, std::vector<std::string>& known) {
            for (const Parameter& each : version.inputs) known.push_back(each.name);
          });
          parsed.constant_inputs.emplace_back(input.text);
        }
      } else {
        const Parameter* declared = declared_attribute(key, operators);
        parsed.attributes[std::string(key.text)] = list([&](Parser& p) { return p.attribute_value(declared); });
      }
    }
    for (const Token& op : operators) target_->limits[key_of(op)].push_back(parsed);
  }

  /// In a rule file, a pattern that ends in `...` may name an unknown operator. Here it would hide a typo.
  void require_known_roots(const language::RuleSyntax& pattern) const {
    for (const language::Expr& root : alternatives_of(pattern.roots.front())) {
      const bool is_plain = root.kind == language::Expr::Kind::op && !root.is_custom;
      if (options_->is_trusted || !is_plain || root.text.find("::") != std::string::npos) continue;
      if (standard_operator(root.text) != nullptr) continue;
      source().fail_at(root.offset, fmt::format("ONNX has no operator `{}`{}", root.text,
                                                suggestion(root.text, onnx_operator_names())));
    }
  }

  language::RuleSyntax pattern() {
    language::RuleSyntax parsed = language::parse_statement(*this);
    require_known_roots(parsed);
    if (parsed.outlines) source().fail_at(parsed.replacement.front().offset, "a target cannot make functions");
    return parsed;
  }

  void defect(Defect::Kind kind) {
    std::string reason;
    if (kind != Defect::Kind::allowed) {
      if (!std::holds_alternative<std::string>(peek().literal)) expected("a reason in quotes");
      reason = string();
      expect(":");
    }
    language::RuleSyntax parsed = pattern();
    if (kind == Defect::Kind::allowed && !parsed.replacement.empty())
      source().fail_at(parsed.replacement.front().offset, "what a target allows needs no replacement");
    add_defects(*target_, kind, reason, std::move(parsed), source());
  }

  void rule() {
    language::RuleSyntax parsed = pattern();
    if (parsed.replacement.empty()) expected("`=>`");
    if (parsed.roots.size() > 1) source().fail_at(parsed.roots[1].offset, "the pattern of a target has one root");
    parsed.is_shared = true;
    for (Rule& each : language::compile(std::move(parsed), source())) rules_.add(std::move(each));
  }

  Target* target_;
  const TargetParsing* options_;
  /// The operators whose inherited kernels this file has replaced.
  std::set<std::string_view> listed_here_;
  RuleSet rules_;
};

}  // namespace

void parse_target(const SourceText& source, Target& target, const TargetParsing& options) {
  Parser(source, target, options).run();
}

}  // namespace suture
