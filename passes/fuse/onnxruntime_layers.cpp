// ONNX Runtime's own operators for a normalization with its residual, a GELU with its bias, and rotary embedding.
#include "passes/fuse/operands.hpp"
#include "passes/fuse/rules.hpp"
#include "rewrite/builder/shaping.hpp"

namespace suture::fusion {
namespace {

/// Whether the opset that is written has the node's operator.
bool is_in_opset(const Call& call) { return onnx_signature(call.signature->op_type, target_opset()) != nullptr; }

/// Whether `row` has one number for each element of the last axis of `x`.
bool is_row_of(Val row, Val x) { return row.rank() == 1 && row.dim(0) == x.dim(-1) && row.dtype() == x.dtype(); }

Results skip_normalization(const Call& call) {
  Node* sum = producer_if(call[0], "Add");
  if (!sum || &sum->graph() != &call.node->graph() || call.output_count != 1) return Results::no_match();
  const Val x = call[0];
  require_fusable(x.dtype());
  if (x.rank() != 3) decline("ONNX Runtime's operator takes three axes");
  if (x.axis(call["axis"].integer()) != 2 || !is_row_of(call[1], x) || (!call[2].is_none() && !is_row_of(call[2], x)))
    decline("it does not normalize and scale along the last axis alone");

  // The operator broadcasts its second term along the batch only, and adds the bias to its first.
  Val first = input_of(*sum, 0);
  Val skip = input_of(*sum, 1);
  const bool is_biased = !without_bias(first).bias.is_none();
  if (first.shape() != x.shape() || (!is_biased && skip.shape() == x.shape())) std::swap(first, skip);
  if (first.shape() != x.shape() || (skip.shape() != x.shape() && skip.shape() != Shape{1, x.dim(1), x.dim(2)}))
    decline("the two terms of its residual are not known to have the same shape");
  const Biased input = without_bias(first);
  // The second and third results are statistics for training, and the fourth is the sum.
  const bool keeps_sum = x.value().uses().size() > 1;
  const std::vector<Type> types = keeps_sum ? std::vector{x.type(), Type(), Type(), x.type()} : std::vector{x.type()};
  const Keywords epsilon{{"epsilon", call["epsilon"]}};
  const Vals outputs =
      call.is("RMSNormalization")
          ? vendor_op("SkipSimplifiedLayerNormalization", {input.x, skip, call[1], input.bias}, epsilon, types)
          : vendor_op("SkipLayerNormalization", {input.x, skip, call[1], call[2], input.bias}, epsilon, types);
  if (!keeps_sum) return outputs[0];
  Results results{outputs[0], outputs[3]};
  results.other_roots = {sum};
  return results;
}

/// Without a residual, and in an opset that lacks the operator, this is the spelling that a session fuses by itself.
Results written_out_rms_norm(const Call& call) {
  if (is_in_opset(call)) return Results::no_match();
  const Val x = call[0];
  const Val squares = op("Pow", {x, Val(2).to(x.dtype())});
  return x / op("Sqrt", {op("ReduceMean", {squares, Ints{-1}}) + call["epsilon"]}) * call[1];
}

Results gelu(const Call& call) {
  require_fusable(call[0].dtype());
  if (call[0].rank() == 0) return Results::no_match();
  const auto [x, bias] = without_bias(call[0]);
  if (bias.is_none() && is_in_opset(call)) return Results::no_match();
  const char* name = call["approximate"].text() == "tanh" ? "FastGelu" : bias.is_none() ? "Gelu" : "BiasGelu";
  return vendor_op(name, {x, bias}, {}, {x.type()})[0];
}

/// This operator looks its angles up by position, so each token is given a row of its own.
Results rotary_embedding(const Call& call) {
  if (is_in_opset(call)) return Results::no_match();
  const Val cos = call["cos_cache"];
  const Val positions = reshape(arange(cos.size(0) * cos.size(1)), {cos.size(0), cos.size(1)});
  const Ints rows{-1, cos.fixed_dim(2)};
  return vendor_op("RotaryEmbedding", {call[0], positions, reshaped(cos, rows), reshaped(call["sin_cache"], rows)},
                   {{"interleaved", call["interleaved"]}}, {call[0].type()})[0];
}

}  // namespace

std::vector<Rule> onnxruntime_layer_rules() {
  return {{.root = "LayerNormalization", .apply = skip_normalization, .name = "skip_layer_norm"},
          {.root = "RMSNormalization", .apply = skip_normalization, .name = "skip_rms_norm"},
          {.root = "RMSNormalization", .apply = written_out_rms_norm, .name = "written_out_rms_norm"},
          {.root = "Gelu", .apply = gelu, .name = "bias_gelu"},
          {.root = "RotaryEmbedding", .apply = rotary_embedding, .name = "rotary_by_position"}};
}

}  // namespace suture::fusion
