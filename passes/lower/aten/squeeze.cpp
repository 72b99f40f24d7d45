// `squeeze`, whose result has a rank that depends on the sizes.
#include "passes/lower/aten/squeeze.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "rewrite/builder/guards.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// A keyword whose value is None, so that the patterns of other rules do not see it.
constexpr const char* ignores_batch = "ignores_batch";

/// Whether `squeeze` drops an axis whose size is not known. A value has one rank, so one choice must hold for every
/// size: the one that held when the model was captured. `rank_if_kept` is the rank if no such axis goes.
bool drops_dynamic_axis(const Call& call, Dim size, std::int64_t rank_if_kept, std::int64_t dynamic_count) {
  if (!call.declared.empty() && call.declared[0].is_ranked()) {
    const std::int64_t dropped = rank_if_kept - std::ssize(*call.declared[0].shape);
    if (dropped == 0 || dropped == dynamic_count) return dropped != 0;
  }
  if (const auto example = example_size(size)) return *example == 1;
  // Where the size comes from the data, an axis is named in order to be dropped.
  if (!size.is_named()) return !call["dim"].is_none();
  decline(fmt::format("the rank of its result depends on whether {} is 1; give that axis a fixed size", size));
}

Results squeeze_axes(const Call& call) {
  const Val x = call["self"];
  if (x.rank() == 0) return x;
  Ints dropped;
  Ints dynamic;
  for (const std::int64_t axis : call["dim"].is_none() ? axes_between(0, x.rank()) : call["dim"].integers()) {
    const std::optional<bool> is_one = equal(x.dim(axis), 1);
    if (is_one != false) (is_one ? dropped : dynamic).push_back(axis);
  }
  const std::int64_t rank_if_kept = x.rank() - std::ssize(dropped);
  for (const std::int64_t axis : dynamic) {
    if (drops_dynamic_axis(call, x.dim(axis), rank_if_kept, std::ssize(dynamic))) {
      dropped.push_back(axis);
    } else if (x.axis(axis) != 0 || std::ranges::count(call.keywords, ignores_batch, &Named::name) == 0) {
      stop_unless(x.size(axis) != 1, "squeeze would drop an axis of size 1, which it kept when the model was captured");
    }
  }
  return squeeze(x, dropped);
}

/// Whether a leading axis of size 1 only adds one to the result.
bool passes_batch_on(const Use& use) {
  // clang-format off
  static const std::set<std::string_view> anywhere{
      "abs", "add", "clamp", "clone", "contiguous", "detach", "div", "dropout", "exp", "gelu", "leaky_relu", "log", "mul",
      "neg", "pow", "relu", "rsub", "sigmoid", "silu", "sqrt", "sub", "tanh", "to", "type_as", "_to_copy", "where",
      "eq", "ge", "gt", "le", "lt", "ne", "layer_norm", "_assert_tensor_metadata", "ListConstruct", "TupleConstruct"};
  // clang-format on
  const std::string& name = use.user->signature().op_type;
  if (name.ends_with("softmax") || name == "argmax") return Val::of(use.user->input(1)).is(-1);
  const std::string_view pure = std::string_view(name).substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
  return anywhere.contains(pure) || (name == "linear" && use.index == 0);
}

bool discards_shape(const Use& use) {
  const Node& user = *use.user;
  if (user.is_exit()) return user.graph().owner() == nullptr;
  return use.index == 0 && (user.is("aten::reshape") || (user.is("aten::view") && Val::of(user.input(1)).is_list()));
}

const BuiltInRules rules{Phase::lower, {{"aten::squeeze", squeeze_axes}}};

}  // namespace

void mark_if_readers_ignore_batch(const Node& squeeze, Call& call) {
  constexpr std::size_t max_values = 256;
  std::vector<const Value*> pending(squeeze.outputs().begin(), squeeze.outputs().end());
  std::unordered_set<const Value*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    for (const Use& use : value->uses()) {
      if (discards_shape(use)) continue;
      if (use.user->is_exit() || !passes_batch_on(use) || seen.size() > max_values) return;
      std::ranges::copy(use.user->outputs(), std::back_inserter(pending));
    }
  }
  call.keywords.push_back({ignores_batch, {}});
}

}  // namespace suture
