// Python's functions of a whole list, and the questions that TorchScript asks about a tensor.

#include <algorithm>
#include <functional>
#include <range/v3/numeric/accumulate.hpp>

#include "rewrite/builder/guards.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

Results sum(const Call& call) { return ranges::accumulate(call[0].elements(), Val(0), std::plus{}); }
Results any(const Call& call) { return ranges::accumulate(call[0].elements(), Val(false), std::logical_or{}); }
Results all(const Call& call) { return ranges::accumulate(call[0].elements(), Val(true), std::logical_and{}); }

Results join_strings(const Call& call) {
  return call[0].is_string() ? Val(call[0].text() + call[1].text()) : Results::no_match();
}

Results extreme(const Call& call) {
  const Vals items = call[0].elements();
  if (items.empty() || !call[1].is_none()) return Results::no_match();
  return ranges::accumulate(items, items.front(), call.is("python::min") ? minimum : maximum);
}

/// Makes a nested list of numbers a tensor.
Val stacked(Val data, DType dtype) {
  if (data.is_sequence()) return op("ConcatFromSequence", {data}, {{"axis", 0}, {"new_axis", 1}}).to(dtype);
  if (!data.is_list() || std::ranges::none_of(data.elements(), &Val::is_list)) return data.to(dtype);
  Vals rows;
  for (const Val row : data.elements()) rows.push_back(stacked(row, dtype));
  return stack(rows, 0);
}

/// `torch.tensor(data)` in a scripted model.
Results tensor(const Call& call) {
  Val first = call[0];
  while (first.is_list() && !first.elements().empty()) first = first.elements().front();
  const DType own = first.is_list() ? DType::float32 : first.dtype();
  return stacked(call[0], call["dtype"].as_dtype_or(!first.is_tensor() || first.is_sequence()
                                                        ? (is_floating(own) ? DType::float32 : own)
                                                        : own));
}

Val nested_list(Val x) {
  if (x.rank() <= 1) return x.rank() == 0 ? x.as_number() : Val(x.elements());
  Vals rows;
  for (std::int64_t row = 0; row < x.fixed_dim(0); ++row) rows.push_back(nested_list(gather(x, 0, row)));
  return rows;
}

Results to_list(const Call& call) {
  const Val x = call[0];
  // A list of run-time length stays the tensor that it is.
  return x.rank() == 1 && !x.dim(0).is_constant() ? x : nested_list(x);
}

Results size(const Call& call) {
  if (call[0].kind() == Val::Kind::record) return Results::no_match();
  return call[1].is_none() ? Val(call[0].sizes()) : call[0].size(call[1].integer());
}

/// torch.export keeps only the branches that agree with its assertions, so the graph is wrong where one fails.
Results assert_scalar(const Call& call) {
  if (!is_assumed(any_size)) stop_unless(call[0].to(DType::boolean).as_number(), call[1].text());
  return Val();
}

const BuiltInRules rules{Phase::lower,
                         {{"python::_assert_scalar", assert_scalar},
                          {"python::sum", sum},
                          {"python::add", join_strings},
                          {"python::any", any},
                          {"python::all", all},
                          {"python::min", extreme},
                          {"python::max", extreme},
                          {"aten::tensor", tensor},
                          {"aten::as_tensor", tensor},
                          {"prim::tolist", to_list},
                          {"aten::size", size, Rule::Takes::anything}}};

}  // namespace
}  // namespace suture
