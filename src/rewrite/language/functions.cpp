#include "rewrite/language/functions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/map.hpp>

#include "analysis/shapes/magnitude.hpp"
#include "ir/ops/traits.hpp"
#include "ir/search.hpp"
#include "rewrite/builder/bounds.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/builder/term.hpp"

namespace suture::language {
namespace {

/// Takes a dtype, or a value that has one.
DType dtype_of(Val x) {
  return x.kind() == Val::Kind::dtype ? x.as_dtype() : x.is_list() ? result_type({x}) : x.dtype();
}

bool is_of_kind(Val x, bool (*kind)(DType)) { return !x.is_none() && kind(dtype_of(x)); }

Val cast(Val x, Val to) {
  // An integer here is the number of a dtype that ONNX lacks or that is known only at run time, or a custom operator's
  // attribute. Casting to its own dtype, int64, would be wrong.
  if (to.is_number() && to.type().dtype == DType::int64) {
    decline(
        fmt::format("`cast` needs a dtype that ONNX has, not {}; for ONNX's numbering, write `Cast(x, to=...)`", to));
  }
  return to.is_none() ? x : x.to(dtype_of(to));
}

Val name_of(Val x) {
  if (x.producer() != nullptr) return x.producer()->name;
  return x.is_tensor() && x.term()->value != nullptr ? x.term()->value->name : "";
}

Val length(Val x) {
  if (x.is_sequence()) return op("SequenceLength", {x}).as_number();
  if (x.is_string()) return x.text().size();
  return x.is_tensor() ? x.size(0) : Val(x.elements().size());
}

Val contains(Val whole, Val part) {
  if (whole.is_string()) return whole.text().find(part.text()) != std::string::npos;
  Val found = false;
  for (const Val item : whole.elements()) found = found || item == part;
  return found;
}

bool all_fit_int32(Val x) {
  if (x.is_list()) return std::ranges::all_of(x.elements(), all_fit_int32);
  return x.is_none() || fits_int32(&x.value());
}

/// Whether no element of a graph input reaches it, though their sizes may.
bool is_from_sizes(Val x) {
  bool is_free = true;
  depth_first<Value>({&x.value()}, [&](const Value& each) {
    const Node* node = each.producer();
    if (!is_free || each.constant() != nullptr || (node != nullptr && has_trait(*node, trait::reads_shape)))
      return std::vector<Value*>();
    is_free = node != nullptr;
    return is_free ? operands(*node) : std::vector<Value*>();
  });
  return is_free;
}

bool is_in_loop(Val x) {
  for (const Node* node = x.producer(); node != nullptr; node = node->graph().owner()) {
    if (node != x.producer() && !node->is("If")) return true;
  }
  return false;
}

bool is_static(Val x) { return x.has_rank() && constant_sizes(x.shape()); }

const std::map<std::string, Function, std::less<>> functions{
    {"axis", {2, 2, [](const Vals& a) -> Val { return a[0].axis(a[1].integer()); }}},
    {"cast", {2, 2, [](const Vals& a) { return cast(a[0], a[1]); }}},
    {"const", {1, 1, [](const Vals& a) -> Val { return a[0].is_constant(); }}},
    {"contains", {2, 2, [](const Vals& a) { return contains(a[0], a[1]); }}},
    {"default", {2, 2, [](const Vals& a) { return a[0].value_or(a[1]); }}},
    {"dim", {2, 2, [](const Vals& a) { return a[0].size(a[1].integer()); }}},
    {"dtype", {1, 1, [](const Vals& a) -> Val { return dtype_of(a[0]); }}},
    {"epsilon", {1, 1, [](const Vals& a) -> Val { return float_limits(dtype_of(a[0])).epsilon; }}},
    {"finite_max", {1, 1, [](const Vals& a) -> Val { return float_limits(dtype_of(a[0])).max; }}},
    {"fits_int32", {1, 1, [](const Vals& a) -> Val { return all_fit_int32(a[0]); }}},
    {"from_sizes", {1, 1, [](const Vals& a) -> Val { return is_from_sizes(a[0]); }}},
    {"highest", {1, 1, [](const Vals& a) { return highest(dtype_of(a[0])); }}},
    {"in_loop", {1, 1, [](const Vals& a) -> Val { return is_in_loop(a[0]); }}},
    {"is_bool",
     {1, 1,
      [](const Vals& a) -> Val { return is_of_kind(a[0], [](DType dtype) { return dtype == DType::boolean; }); }}},
    {"is_complex", {1, 1, [](const Vals& a) -> Val { return is_of_kind(a[0], is_complex); }}},
    {"is_float", {1, 1, [](const Vals& a) -> Val { return is_of_kind(a[0], is_floating); }}},
    {"is_int", {1, 1, [](const Vals& a) -> Val { return is_of_kind(a[0], is_integer); }}},
    {"is_number", {1, 1, [](const Vals& a) -> Val { return a[0].is_number(); }}},
    {"is_static", {1, 1, [](const Vals& a) -> Val { return is_static(a[0]); }}},
    {"len", {1, 1, [](const Vals& a) { return length(a[0]); }}},
    {"lower_bound", {1, 1, [](const Vals& a) -> Val { return lower_bound(a[0]); }}},
    {"lowest", {1, 1, [](const Vals& a) { return lowest(dtype_of(a[0])); }}},
    {"magnitude", {1, 1, [](const Vals& a) -> Val { return magnitude_of(&a[0].value()); }}},
    {"max", {2, 2, [](const Vals& a) { return maximum(a[0], a[1]); }}},
    {"min", {2, 2, [](const Vals& a) { return minimum(a[0], a[1]); }}},
    {"name", {1, 1, [](const Vals& a) { return name_of(a[0]); }}},
    {"number", {1, 1, [](const Vals& a) { return a[0].as_number(); }}},
    {"numel", {1, 1, [](const Vals& a) { return a[0].numel(); }}},
    {"opset", {0, 0, [](const Vals&) -> Val { return target_opset(); }}},
    {"pow", {2, 2, [](const Vals& a) -> Val { return std::pow(a[0].real(), a[1].real()); }}},
    {"present", {1, 1, [](const Vals& a) -> Val { return !a[0].is_none(); }}},
    {"rank", {1, 1, [](const Vals& a) -> Val { return a[0].rank(); }}},
    {"result_type", {1, SIZE_MAX, [](const Vals& a) -> Val { return result_type(a); }}},
    {"shape", {1, 1, [](const Vals& a) -> Val { return a[0].sizes(); }}},
    {"tiny", {1, 1, [](const Vals& a) -> Val { return float_limits(dtype_of(a[0])).tiny; }}},
};

}  // namespace

const Function* find_function(std::string_view name) {
  const auto found = functions.find(name);
  return found == functions.end() ? nullptr : &found->second;
}

std::vector<std::string> function_names() {
  return functions | ranges::views::keys | ranges::to<std::vector<std::string>>();
}

}  // namespace suture::language
