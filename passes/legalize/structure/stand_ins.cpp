// Holds each dtype that the target lacks in another: bool as 0 and 1, integers as whole floats. The operators whose
// meaning depends on the dtype are spelled out first, and then the dtype is changed everywhere. It remains only where
// ONNX admits nothing else, as in the indices of a Gather, with a Cast just before.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/bodies.hpp"
#include "ir/dead_code.hpp"
#include "ir/ops/traits.hpp"
#include "passes/legalize/casts.hpp"
#include "passes/legalize/structure/nodes.hpp"
#include "passes/precision/recast.hpp"
#include "pipeline/pass.hpp"
#include "support/fail.hpp"
#include "target/tensors.hpp"

namespace suture::structure {
namespace {

/// The origin of the Casts that change no value, and the name under which the changes are counted.
const std::string label(fault::target_dtype.name);

bool is_exact_cast(const Node& node) { return node.is("Cast") && node.origin && node.origin->rule == label; }

Val truncated(Val x) { return is_floating(x.dtype()) ? op("Sign", {x}) * op("Floor", {op("Abs", {x})}) : x; }

Val remainder(Val a, Val b) { return is_floating(a.dtype()) ? a - op("Floor", {a / b}) * b : op("Mod", {a, b}); }

/// What is left of a whole number in an integer dtype of 8 or 16 bits.
Val wrapped(Val x, DType dtype) {
  if (bit_width(dtype) >= 32) return x;
  const std::int64_t count = std::int64_t{1} << bit_width(dtype);
  return is_unsigned(dtype) ? remainder(x, count) : remainder(x + count / 2, count) - count / 2;
}

Val logic(const Call& call, DType held) {
  const Val a = call[0].to(held);
  if (call.is("Not")) return 1 - a;
  const Val b = call[1].to(held);
  if (call.is("And")) return a * b;
  return call.is("Or") ? maximum(a, b) : maximum(a, b) - a * b;
}

Val cast(Val x, DType to, DType held) {
  const DType from = x.dtype();
  if (to == DType::boolean) return 1 - (x == 0).to(held);
  if (is_floating(from)) return (is_floating(held) ? truncated(x) : x).to(held);
  const bool fits = digits(from) <= digits(to) && (is_unsigned(from) || !is_unsigned(to));
  return fits ? x.to(held) : wrapped(x.to(held), to);
}

bool has_fractions(const Call& call) {
  return call.is("Div") || call.is("Pow") || call.is("ReduceMean") || call.is("ReduceL2") || call.is("ReduceLogSum") ||
         call.is("ReduceLogSumExp") || call.is("Gemm");
}

/// Computes the node's result in its stand-in, where the same operator would give another.
Results spell_out(const Call& call, const Target& target) {
  const Node& node = *call.node;
  const DType dtype = node.outputs().empty() ? DType::undefined : node.output().type.dtype;
  const DType held = target.stand_in(dtype);
  if (held == dtype || is_floating(dtype) || is_exact_cast(node)) return Results::no_match();
  const auto as_result = [&](Val result) { return op("Cast", {result}, {{"to", dtype}}); };
  if (becomes_arithmetic(node, target)) return as_result(logic(call, held));
  if (call.is("Cast") || call.is("CastLike")) {
    const bool is_same = call[0].dtype() == dtype || call[0].dtype() == DType::boolean;
    return as_result(is_same ? call[0].to(held) : cast(call[0], dtype, held));
  }
  if (call.is("Mod") && call["fmod"].is(0) && is_floating(held))
    return as_result(remainder(call[0].to(held), call[1].to(held)));
  const bool only_picks =
      has_trait(node, trait::moves_data | trait::selects | trait::picks_from_any | trait::sets_dtype);
  const bool wraps = is_integer(dtype) && bit_width(dtype) < 32 && !only_picks;
  if ((!wraps && !(has_fractions(call) && is_floating(held))) || !takes_stand_in(node, output_parameter(node, 0), held))
    return Results::no_match();
  Vals inputs = call.arguments;
  for (Val& input : inputs) input = !input.is_none() && input.dtype() == dtype ? input.to(held) : input;
  const Val result = rebuild(call, inputs)[0];
  return as_result(wrapped(has_fractions(call) ? truncated(result) : result, dtype));
}

/// A constant in its stand-in. The ends of a dtype's range mean "no limit", and become the ends of the other's.
Tensor converted(const Value& value, DType held) {
  const Tensor& tensor = *editing::held_by(value);
  if (!is_integer(tensor.dtype()) || digits(tensor.dtype()) <= digits(held)) return tensor.cast(held);
  const std::int64_t limit = (std::int64_t{1} << digits(held)) - (is_floating(held) ? 0 : 1);
  const bool bounds_slices =
      std::ranges::all_of(value.uses(), [](const Use& use) { return use.user->is("Slice") && use.index > 0; });
  Ints numbers = tensor.ints();
  for (std::int64_t& number : numbers) {
    const bool is_end = std::abs(static_cast<double>(number)) >= std::exp2(digits(tensor.dtype())) - 1;
    if ((number > limit || number < -limit - 1) && !is_end && !bounds_slices) {
      fail(Status::model,
           "the target holds {} as {}, which cannot hold the constant {} of `{}`. Change that part of the model to use "
           "smaller integers.",
           tensor.dtype(), held, number, value.name);
    }
    number = std::clamp(number, -limit - (is_floating(held) ? 0 : 1), limit);
  }
  return Tensor::from_ints(DType::int64, tensor.shape(), numbers).cast(held);
}

class Replacer {
 public:
  Replacer(Model& model, Context& context) : editor_{model, context}, target_(context.target) {}

  void run() {
    Graph& graph = editor_.graph();
    const auto is_held = [&](const Value* value) { return lacks(value); };
    if (!any_node(graph, [&](const Node& node) { return has_work(node); }) &&
        std::ranges::none_of(graph.inputs(), is_held) && std::ranges::none_of(graph.outputs(), is_held))
      return;
    note_ports();
    const auto apply = [&](const Call& call) { return spell_out(call, target_); };
    replace_each(graph, {.root = "*", .apply = apply, .name = label}, editor_.context);
    remove_dead_code(graph);
    std::set<DType> lacking;
    editing::for_each_type(graph, [&](const Type& type) { lacking.insert(type.dtype); });
    for (const Value* weight : graph.initializers()) lacking.insert(weight->type.dtype);
    for (const DType dtype : lacking) {
      if (target_.stand_in(dtype) != dtype) replace(dtype);
    }
    remove_dead_code(graph);
  }

 private:
  bool lacks(const Value* value) const {
    return value != nullptr && target_.stand_in(value->type.dtype) != value->type.dtype;
  }

  bool has_work(const Node& node) const {
    return node.is("Cast") ? lacks(&node.output()) && !is_exact_cast(node) : needs_stand_in(node, target_);
  }

  void note_ports() const {
    const Graph& graph = editor_.graph();
    const auto note = [&](std::string_view side, const std::string& name, const Value* value) {
      if (!lacks(value)) return;
      const DType dtype = value->type.dtype;
      editor_.report.note(fmt::format("The {} `{}` is {}, since {} has no {}.", side, name, target_.stand_in(dtype),
                                      target_.name, dtype));
    };
    for (const Value* input : graph.inputs()) note("input", input->name, input);
    for (std::size_t index = 0; index < graph.outputs().size(); ++index)
      note("output", graph.output_slot(index).name, graph.outputs()[index]);
  }

  void replace(DType dtype) const {
    Graph& graph = editor_.graph();
    const DType held = target_.stand_in(dtype);
    editing::Recast recast{.from = {dtype}, .to = held, .changes_inputs = true};
    recast.convert = [&](const Value& value) { return converted(value, held); };
    bool computes = false;
    for (const Node* node : all_nodes(graph)) {
      if (!node->is_standard() || !takes_stand_in(*node, nullptr, held)) continue;
      recast.nodes.insert(node);
      computes |= has_work(*node) && !node->outputs().empty() && node->output().type.dtype == dtype;
    }
    for (std::size_t index = 0; index < graph.outputs().size(); ++index) recast.outputs.insert(index);
    editing::apply_recast(editor_, recast);
    walk(graph, [&](Node& node) {
      for (Value* output : node.outputs()) {
        if (is_floating(output->type.dtype)) output->type.contents.reset();
      }
      if (!node.is("Cast") || node.output().type.dtype != dtype) return;
      const Node* reader = node.output().uses().empty() ? nullptr : node.output().uses().front().user;
      node.origin =
          std::make_shared<const Origin>(Origin{reader && reader->origin ? reader->origin->source : "", label});
    });
    ++editor_.report.changes[label];
    if (!computes || digits(held) >= digits(dtype)) return;
    editor_.report.note(is_integer(dtype) ? fmt::format("{} computes {} in {}, so integers must stay below 2^{}.",
                                                        target_.name, dtype, held, digits(held))
                                          : fmt::format("{} computes {} in {}.", target_.name, dtype, held));
  }

  editing::Editor editor_;
  const Target& target_;
};

/// Unless the target states that it stores int64 in less, that is done only where the numbers are known to fit.
const RegisterPass proven{{
    .name = "narrow_integers",
    .guarantee = "int64 is int32 wherever its numbers are known to fit",
    .run = [](Model& model, Context& context) { editing::apply({model, context}, edits::NarrowInt64{}); },
    .applies =
        [](const Model&, const Context& context) {
          const Target& target = context.target;
          return !target.has_dtype(DType::int64) && target.has_dtype(DType::int32) &&
                 !target.stored_as.contains(DType::int64);
        },
}};

const RegisterPass pass{{
    .name = "stand_ins",
    .guarantee = "a dtype that the target lacks is held in another",
    .run = [](Model& model, Context& context) { Replacer(model, context).run(); },
    .applies =
        [](const Model&, const Context& context) {
          return !context.target.dtypes.empty() || !context.target.stored_as.empty();
        },
}};

}  // namespace
}  // namespace suture::structure
