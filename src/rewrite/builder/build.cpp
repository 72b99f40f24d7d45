#include "rewrite/builder/build.hpp"

#include <fmt/format.h>

#include "rewrite/builder/builder.hpp"
#include "rewrite/builder/onnx_call.hpp"
#include "rewrite/builder/torch_call.hpp"

namespace suture {

Vals invoke(const Call& call) {
  const Signature& signature = *call.signature;
  if (signature.family == Signature::Family::onnx) {
    Keywords keywords = call.keywords;
    for (const Attribute& own : call.node != nullptr ? call.node->attributes : std::vector<Attribute>{}) {
      keywords.push_back({own.name, call[own.name]});
    }
    return build_onnx_node(signature, call.arguments, keywords, call.output_count);
  }
  Builder& builder = Builder::current();
  const RuleSet* lowerings = builder.context().lowerings;
  if (lowerings != nullptr && (is_torch_domain(signature.domain) || !lowerings->rooted_at(signature.name).empty())) {
    return builder.lower(call);
  }
  Vals results;
  for (Value* output : build_placeholder(signature, call.arguments, call.keywords, call.output_count).outputs()) {
    results.push_back(Val::of(output));
  }
  return results;
}

Vals ops(std::size_t count, std::string_view name, const Vals& arguments, const Keywords& keywords) {
  Vals results;
  if (const Signature* standard = standard_operator(name)) {
    results = build_onnx_node(*standard, arguments, keywords, count);
  } else if (!torch_overloads(split_overload(name).first).empty()) {
    results = invoke(torch_call(name, arguments, keywords));
  } else if (name.find("::") != std::string_view::npos) {
    results = invoke(
        {.signature = &open_signature(name), .arguments = arguments, .keywords = keywords, .output_count = count});
  } else {
    decline(fmt::format("ONNX has no operator {}", name));
  }
  results.resize(count);
  return results;
}

Val op(std::string_view name, const Vals& arguments, const Keywords& keywords) {
  return ops(1, name, arguments, keywords).front();
}

int target_opset() { return Builder::current().context().target_opset; }

void note(std::string sentence) { Builder::current().notes.push_back(std::move(sentence)); }

void assume(std::string_view name, std::string_view claim) {
  const auto* stated = Builder::current().context().assumptions;
  if (stated == nullptr || !stated->contains(name))
    decline(fmt::format("it is right only if {}. If that is so, pass --assume {}", claim, name));
  note(fmt::format("Assumed {}: {}.", name, claim));
}

}  // namespace suture
