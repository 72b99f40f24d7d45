// Sparse tensors, which rules hand on as a record of coordinates. A product with one reads only its entries; any other
// operator gets the dense tensor.

#include <algorithm>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

constexpr const char* sparse_tag = "sparse tensor";
/// `c10::Layout`
constexpr int strided_layout = 0;
constexpr int coordinate_layout = 1;

bool is_sparse(Val x) { return x.is_record(sparse_tag); }

/// Entries may repeat, and then add up.
struct Sparse {
  /// [sparse axes, entries]
  Val indices;
  Val values;
  Vals sizes;
  /// The `c10::Layout` that it has in PyTorch.
  Val layout;

  static Sparse of(Val record) {
    const Vals parts = record.elements();
    return {parts[0], parts[1], parts[2].elements(), parts[3]};
  }

  Val record() const { return Val::record(sparse_tag, {indices, values, sizes, layout}); }
  Val along(std::int64_t axis) const { return gather(indices, 0, axis); }
  bool is_matrix() const { return sizes.size() == 2 && values.rank() == 1; }
  Sparse transposed() const { return {gather(indices, 0, Ints{1, 0}), values, {sizes[1], sizes[0]}, layout}; }

  Val dense() const {
    Vals coordinates;
    for (std::int64_t axis = 0; axis < indices.fixed_dim(0); ++axis) coordinates.push_back(along(axis));
    return op("aten::index_put", {full(sizes, 0, values.dtype()), coordinates, values, true});
  }

  /// The product with a vector, a matrix or a batch of matrices.
  Val times(Val x) const {
    const std::int64_t axis = std::max(x.rank() - 2, 0);
    const Val terms = gather(x, axis, along(1)) * (x.rank() == 1 ? values : unsqueeze(values, {1}));
    return op("aten::index_add", {full(sizes_with(x, axis, {sizes[0]}), 0, x.dtype()), axis, along(0), terms});
  }
};

Val dense(Val x) {
  return map_items(x, [](Val item) { return is_sparse(item) ? Sparse::of(item).dense() : item; });
}

Results from_coordinates(const Call& call) {
  if (call["indices"].is_none() || call["size"].is_none()) decline("it must be given its entries and its size");
  const Val values = call["values"].to(call["dtype"].as_dtype_or(call["values"].dtype()));
  return Sparse{call["indices"].to(DType::int64), values, call["size"].elements(),
                call["layout"].value_or(coordinate_layout)}
      .record();
}

Val product(Val a, Val b) {
  if (is_sparse(a) && Sparse::of(a).is_matrix()) return Sparse::of(a).times(dense(b));
  if (!is_sparse(b) || !Sparse::of(b).is_matrix()) return op("aten::matmul", {dense(a), dense(b)});
  const auto flipped = [](Val x) { return x.rank() == 1 ? x : transpose(x, -2, -1); };
  return flipped(Sparse::of(b).transposed().times(flipped(dense(a))));
}

Results layout(const Call& call) {
  const Val own = is_sparse(call[0]) ? Sparse::of(call[0]).layout : strided_layout;
  return call.is("prim::layout") ? own : own == coordinate_layout;
}

Results ordinary_operator(const Call& call) {
  const auto holds_sparse = [](Val x) {
    return x.is_list() ? std::ranges::any_of(x.elements(), is_sparse) : is_sparse(x);
  };
  if (std::ranges::none_of(call.arguments, holds_sparse)) return Results::no_match();
  const std::string& name = call.signature->op_type;
  if (name == "t" && Sparse::of(call[0]).is_matrix()) return Sparse::of(call[0]).transposed().record();
  if (name == "matmul" || name == "mm" || name == "mv") return product(call[0], call[1]);
  Call on_dense = call;
  std::ranges::transform(call.arguments, on_dense.arguments.begin(), dense);
  return Results::of(invoke(on_dense));
}

const BuiltInRules rules{Phase::lower,
                         {{"aten::sparse_coo_tensor", from_coordinates},
                          {"prim::is_sparse", layout, Rule::Takes::anything},
                          {"prim::layout", layout, Rule::Takes::anything},
                          {"*", ordinary_operator, Rule::Takes::anything, "sparse tensors"}}};

}  // namespace
}  // namespace suture
