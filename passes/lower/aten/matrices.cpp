#include "passes/lower/aten/matrices.hpp"

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/guards.hpp"

namespace suture {
namespace {

Val line(Val a, std::int64_t axis, Val index) { return gather(a, axis, reshape(index.as_tensor(), {1})); }

Vals shaped_like(Vals tensors, const Vals& models) {
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i] = tensors[i].assume_shape(models[i].sizes());
  return tensors;
}

void cast_floating(Vals& values, DType dtype) {
  for (Val& value : values) {
    if (value.is_tensor() && is_floating(value.dtype())) value = value.to(dtype);
  }
}

Dim as_captured(Dim size) {
  const std::optional<std::int64_t> example = example_size(size);
  return example ? Dim(*example) : size;
}

/// Whether the sizes of `b` are the first of `a`, or nothing if that is not known.
std::optional<bool> matches_leading_sizes(Val b, Val a, const std::function<Dim(Dim)>& read) {
  std::optional<bool> all = true;
  for (std::int64_t axis = 0; axis < b.rank(); ++axis) {
    const std::optional<bool> same = equal(read(b.dim(axis)), read(a.dim(axis)));
    if (same == false) return false;
    if (!same) all.reset();
  }
  return all;
}

}  // namespace

Val transposed(Val a) { return transpose(a, -2, -1); }
Val transposed_if(bool condition, Val a) { return condition ? transposed(a) : a; }
Val matmul(Val a, Val b) { return op("MatMul", {a, b}); }
Val row(Val a, Val index) { return line(a, -2, index); }
Val column(Val a, Val index) { return line(a, -1, index); }
Val entry(Val a, Val row_index, Val column_index) { return column(row(a, row_index), column_index); }
Val main_diagonal(Val a) { return op("aten::diagonal", {a, 0, -2, -1}); }
Val column_sums(Val a) { return reduce("ReduceSum", a, {-2}, true); }

Val row_numbers(Val a) { return unsqueeze(arange(a.size(-2)), {1}); }
Val column_numbers(Val a) { return unsqueeze(arange(a.size(-1)), {0}); }
Val lower_triangle(Val a) { return where(row_numbers(a) >= column_numbers(a), a, 0); }
Val upper_triangle(Val a) { return where(row_numbers(a) <= column_numbers(a), a, 0); }
Val identity_like(Val a) { return expand((row_numbers(a) == column_numbers(a)).to(a.dtype()), a.sizes()); }

Vals batch_sizes(Val a) {
  if (a.rank() < 2) decline("a matrix needs at least two axes");
  return sublist(a.sizes(), 0, -2);
}

Val broadcast_batch(Val a, Val other) { return expand(a, joined({batch_sizes(other), {1, 1}})); }

Val take_rows(Val a, Val order) { return gather_elements(a, -2, expand(order, a.sizes())).assume_shape(a.sizes()); }

Val swap_rows(Val a, Val first, Val second) {
  const Val rows = row_numbers(a);
  return take_rows(a, where(rows == first, second, where(rows == second, first, rows)));
}

Vals iterate(Val count, const Vals& initial, const LoopBody& step) {
  const auto body = [&](Val index, const Vals& carried) { return shaped_like(step(index, carried), initial); };
  return shaped_like(loop(count, initial, body), initial);
}

Val iterate(Val count, Direction direction, Val initial, const std::function<Val(Val, Val)>& step) {
  return iterate(count, {initial}, [&](Val index, const Vals& carried) {
    return Vals{step(direction == Direction::forward ? index : count - 1 - index, carried[0])};
  })[0];
}

Val first_failure(Val failed) {
  const Val is_first = failed && op("CumSum", {failed.to(DType::int64), -1}) == 1;
  return reduce("ReduceSum", where(is_first, arange(failed.size(-1)) + 1, 0), {-1}).to(DType::int32);
}

bool holds_vectors(const Call& call) {
  const Val a = call[0];
  const Val b = call[1];
  if (b.rank() == 1) return true;
  if (b.rank() != a.rank() - 1) return false;
  if (const std::optional<bool> known = matches_leading_sizes(b, a, std::identity{})) return *known;

  // A result has one rank, so one choice must hold for every size: the one that held when the model was captured.
  std::optional<bool> captured = matches_leading_sizes(b, a, as_captured);
  if (!call.declared.empty() && call.declared[0].is_ranked())
    captured = std::ssize(*call.declared[0].shape) == b.rank();
  if (!captured) {
    decline(
        "only the sizes at run time tell whether the right-hand side holds vectors or matrices; give it as many "
        "axes as the left, or give equal sizes the same name");
  }
  stop_unless((list(b.sizes()) == list(sublist(a.sizes(), 0, -1))) == *captured,
              "at these sizes a solver would take vectors for matrices, or matrices for vectors");
  return *captured;
}

std::function<Results(const Call&)> in_float64(Results (*lowering)(const Call&)) {
  return [lowering](const Call& call) {
    Call widened = call;
    cast_floating(widened.arguments, DType::float64);
    Results results = lowering(widened);
    cast_floating(results.values, call[0].dtype());
    return results;
  };
}

}  // namespace suture
