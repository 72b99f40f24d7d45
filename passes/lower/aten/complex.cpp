// Complex tensors, as a real and an imaginary part. Most operators need no complex rule of their own: one that is
// linear is applied to each part, and a product to each combination of parts.
#include <algorithm>
#include <set>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

enum Part : std::uint8_t { real, imaginary };

/// The part that `from_parts` stacked into `pairs`, or None. With it, a chain of operators never interleaves them.
Val stacked_part(Val pairs, Part which) {
  Node* joining = pairs.producer();
  if (joining == nullptr) return {};
  const Call concatenation = Call::of(*joining);
  if (!concatenation.is("Concat") || concatenation.arguments.size() != 2) return {};
  const auto is_last_axis = [&](const Ints& axes) {
    return axes.size() == 1 && pairs.axis(axes[0]) == pairs.rank() - 1;
  };
  Node* widening = concatenation[which].producer();
  if (widening == nullptr || !is_last_axis(concatenation["axis"].integers())) return {};
  const Call unsqueezing = Call::of(*widening);
  const bool is_stacked = unsqueezing.is("Unsqueeze") && unsqueezing["axes"].is_constant() &&
                          is_last_axis(unsqueezing["axes"].integers()) && equal(pairs.dim(-1), 2) == true &&
                          equal(concatenation[1 - which].dim(-1), 1) == true;
  return is_stacked ? unsqueezing[0] : Val();
}

/// Of a tensor or number, real or complex, or of each in a list. Anything else is its own part.
Val part(Val x, Part which) {
  if (x.is_list()) return map_items(x, [&](Val item) { return part(item, which); });
  if (!x.is_tensor() && !x.is_number()) return x;
  if (!x.is_complex()) return which == real ? x : x.is_number() ? 0 : op("aten::zeros_like", {x});
  const Val pairs = x.as_real();
  if (x.is_number()) return pairs.is_constant() ? pairs.reals()[which] : gather(pairs, -1, int{which}).as_number();
  const Val known = stacked_part(pairs, which);
  return known.is_none() ? gather(pairs, -1, int{which}) : known;
}

Val from_parts(Val re, Val im) {
  if (re.is_list()) {
    Vals items = re.elements();
    std::ranges::transform(items, im.elements(), items.begin(), from_parts);
    return items;
  }
  const Vals parts = promote({re, im}, Promotion::floating);
  const Vals sizes = broadcast_sizes(parts);
  return stack({expand(parts[0], sizes), expand(parts[1], sizes)}, -1).as_complex();
}

bool holds_complex(Val x) { return x.is_list() ? std::ranges::any_of(x.elements(), holds_complex) : x.is_complex(); }

using Names = std::set<std::string_view>;

bool is_one_of(const Call& call, const Names& op_types) {
  return call.signature->domain == "aten" && op_types.contains(call.signature->op_type);
}

bool asks_for_complex(const Call& call) { return !call["dtype"].is_none() && is_complex(call["dtype"].as_dtype()); }

/// The same call on one part of its data. Indices, masks and sizes stay as they are.
Val on_part(Call call, Part which) {
  static const Names data{"self", "other", "input", "tensors", "src", "source", "values", "value"};
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const std::string& name = call.signature->inputs[i].name;
    Val& argument = call.arguments[i];
    if (name == "dtype" && !argument.is_none()) argument = real_dtype(argument.as_dtype());
    if (data.contains(name)) argument = part(argument, which);
    if (holds_complex(argument)) decline("a complex `" + name + "` is not supported");
  }
  return invoke(call).at(0);
}

/// Operators that move, choose or add up elements.
Results linear_operator(const Call& call) {
  // clang-format off
  static const Names linear{
      "add", "sub", "subtract", "rsub", "neg", "negative", "positive", "sum", "mean", "cumsum", "trace", "sum_to_size",
      "view", "reshape", "_unsafe_view", "flatten", "unflatten", "ravel", "squeeze", "unsqueeze", "expand",
      "broadcast_to", "view_as", "reshape_as", "expand_as", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors",
      "permute", "transpose", "swapaxes", "swapdims", "t", "mT", "numpy_T", "movedim", "moveaxis",
      "slice", "select", "narrow", "diagonal", "linalg_diagonal", "unfold", "index", "index_select", "gather", "take",
      "take_along_dim", "masked_select", "flip", "fliplr", "flipud", "roll", "rot90", "repeat", "tile",
      "repeat_interleave", "diag", "diag_embed", "tril", "triu", "fft_fftshift", "fft_ifftshift",
      "cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack",
      "split", "split_with_sizes", "chunk", "tensor_split", "unbind",
      "pad", "constant_pad_nd", "reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d",
      "where", "masked_fill", "masked_scatter", "index_put", "index_add", "index_copy", "index_fill",
      "scatter", "scatter_add", "slice_scatter", "select_scatter", "diagonal_scatter"};
  // clang-format on
  if (!is_one_of(call, linear) || !(holds_complex(call.arguments) || asks_for_complex(call)))
    return Results::no_match();
  if (!call["reduce"].is_none()) return Results::no_match();
  const bool takes_only_a_shape = call.signature->op_type.ends_with("_as") && !call["self"].is_complex();
  if (takes_only_a_shape) return on_part(call, real);
  if (!call["dtype"].is_none() && (call.is("aten::view") || !asks_for_complex(call))) return Results::no_match();
  const Val re = on_part(call, real);
  return from_parts(re, on_part(call, imaginary));
}

/// `operands` with the first complex value in them replaced by one of its parts.
Vals with_first_part(Vals operands, Part which) {
  Val& first = *std::ranges::find_if(operands, holds_complex);
  first = first.is_list() ? Val(with_first_part(first.elements(), which)) : part(first, which);
  return operands;
}

/// Operators that are linear in each factor: f(a + ib, z) = f(a, z) + i f(b, z).
Results multilinear_operator(const Call& call) {
  static const Names products{"mul", "multiply", "matmul", "linalg_matmul", "mm",    "bmm",         "mv",
                              "dot", "einsum",   "kron",   "tensordot",     "cross", "linalg_cross"};
  if (!is_one_of(call, products) || !holds_complex(call.arguments)) return Results::no_match();
  const auto product_with = [&](Part which) {
    Call changed = call;
    changed.arguments = with_first_part(call.arguments, which);
    return invoke(changed).at(0);
  };
  const Val p = product_with(real);
  const Val q = product_with(imaginary);
  if (!p.is_complex()) return from_parts(p, q);
  const Val re = part(p, real) - part(q, imaginary);
  return from_parts(re, part(p, imaginary) + part(q, real));
}

Results from_complex(const Call& call) {
  const DType dtype = call[1].as_dtype();
  const Val re = part(call[0], real).to(dtype);
  return dtype == DType::boolean ? re || part(call[0], imaginary).to(dtype) : re;
}

constexpr auto anything = Rule::Takes::anything;

const BuiltInRules rules{
    Phase::lower,
    {{"aten::view_as_real", [](const Call& call) -> Results { return call[0].as_real(); }, anything},
     {"aten::view_as_complex", [](const Call& call) -> Results { return call[0].as_complex(); }},
     {"aten::complex", [](const Call& call) -> Results { return from_parts(call[0], call[1]); }},
     {"core::parts", [](const Call& call) -> Results { return {part(call[0], real), part(call[0], imaginary)}; },
      anything},
     {"core::from_complex", from_complex, anything},
     {"*", linear_operator, anything, "complex-linear"},
     {"*", multilinear_operator, anything, "complex-product"}}};

}  // namespace
}  // namespace suture
