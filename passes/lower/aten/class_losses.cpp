// Losses whose targets are classes, or sequences of them.
#include <limits>

#include "passes/lower/aten/matrices.hpp"
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/builder/promotion.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

enum Reduction : std::uint8_t { no_reduction, mean, sum };

Val reduced(Val loss, Val reduction) { return op("core::reduce_loss", {loss, reduction}); }

std::int64_t class_axis(Val scores) { return scores.rank() > 1 ? 1 : 0; }

/// The sum over the classes, each times its weight if there are weights.
Val weighted_sum(Val x, Val weights) {
  const std::int64_t axis = class_axis(x);
  if (!weights.is_none()) x = x * unsqueeze(weights.to(x.dtype()), axes_between(1, x.rank() - axis));
  return reduce("ReduceSum", x, {axis});
}

/// The loss, and the total weight of the targets that are not ignored.
Vals negative_log_likelihood(const Call& call, Val log_probabilities, Val smoothing) {
  const DType dtype = log_probabilities.dtype();
  const std::int64_t axis = class_axis(log_probabilities);
  const Val targets = (axis == 0 ? reshape(call["target"], {}) : call["target"]).to(DType::int64);
  const Val is_ignored = targets == call["ignore_index"];
  const Val classes = where(is_ignored, 0, targets);

  Val weights = (!is_ignored).to(dtype);
  Val likelihood = squeeze(gather_elements(log_probabilities, axis, unsqueeze(classes, {axis})), {axis});
  if (!call["weight"].is_none()) {
    weights = where(is_ignored, 0, gather(call["weight"].to(dtype), 0, classes));
    likelihood = likelihood * weights;
  }
  if (!smoothing.is(0)) {
    const Val share = smoothing / log_probabilities.size(axis);
    likelihood = likelihood * (1 - smoothing) + weighted_sum(log_probabilities, call["weight"]) * share;
  }

  const Val loss = where(is_ignored, 0, -likelihood);
  const Val total_weight = op("aten::sum", {weights});
  if (call["reduction"].integer() == mean) return {op("aten::sum", {loss}) / total_weight, total_weight};
  const bool has_total = call["reduction"].integer() == sum || axis == 0;
  return {reduced(loss, call["reduction"]), has_total ? total_weight : full({}, 0, dtype)};
}

Results nll_loss(const Call& call) {
  const Vals results = negative_log_likelihood(call, widened(call["self"]), 0);
  return {results[0].to(call["self"].dtype()), results[1].to(call["self"].dtype())};
}

Results cross_entropy(const Call& call) {
  const Val logits = call["self"];
  const Val smoothing = call["label_smoothing"];
  const Val log_probabilities = op("aten::log_softmax", {widened(logits), class_axis(logits)});
  if (!is_floating(call["target"].dtype())) {
    return negative_log_likelihood(call, log_probabilities, smoothing)[0].to(logits.dtype());
  }
  const Vals operands = promote({log_probabilities, call["target"]});
  Val targets = operands[1];
  if (!smoothing.is(0)) targets = targets * (1 - smoothing) + smoothing / logits.size(class_axis(logits));
  const Val loss = reduced(-weighted_sum(operands[0] * targets, call["weight"]), call["reduction"]);
  return loss.to(result_type({logits, call["target"], call["weight"]}));
}

/// What `linear_cross_entropy` calls to save memory in training. Its scalar form also returns gradients.
Results chunked_linear_cross_entropy(const Call& call) {
  const bool is_reduced = call[5].is_string();
  const Reduction reduction = !is_reduced ? no_reduction : call[5].text() == "mean" ? mean : sum;
  const Val logits = op("aten::linear", {call[0], call[1], call[3]});
  return op("aten::cross_entropy_loss",
            {logits, call[2], call[4], static_cast<int>(reduction), call[is_reduced ? 6 : 5]});
}

Results multi_margin_loss(const Call& call) {
  const Val x = op("aten::atleast_2d", {widened(call["self"])});
  const Val classes = reshape(call["target"], {x.size(0), 1});
  Val violations = op("core::hinge", {x - gather_elements(x, 1, classes) + call["margin"]});
  if (call["p"].real() == 2) violations = violations * violations;
  if (!call["weight"].is_none()) violations = violations * gather(call["weight"].to(x.dtype()), 0, classes);
  const Val loss = reduce("ReduceMean", where(column_numbers(x) == classes, 0, violations), {1});
  return reduced(reshape(loss, call["target"].sizes()), call["reduction"]).to(call["self"].dtype());
}

Results multilabel_margin_loss(const Call& call) {
  const Val x = op("aten::atleast_2d", {widened(call["self"])});
  const Val class_count = x.size(1);
  const Val targets = reshape(call["target"], x.sizes());
  // A sample's labels end at the first negative one. The rest are sent to an extra class.
  const Val is_label = op("CumSum", {(targets < 0).to(DType::int64), 1}) == 0;
  const Val marks = op("ScatterElements",
                       {full({x.size(0), class_count + 1}, 0, x.dtype()), where(is_label, targets, class_count),
                        full(x.sizes(), 1, x.dtype())},
                       {{"axis", 1}});
  const Val is_target = slice(marks, 1, 0, class_count);
  const Val is_rival = is_target == 0;
  const Val label_scores = gather_elements(x, 1, where(is_label, targets, 0));

  const Val violations = iterate(class_count, Direction::forward, full(x.sizes(), 0, x.dtype()), [&](Val j, Val total) {
    return total + where(column(is_label, j) && is_rival, op("core::hinge", {x - column(label_scores, j) + 1}), 0);
  });
  const Val loss = reshape(reduce("ReduceMean", violations, {1}), sublist(call["self"].sizes(), 0, -1));
  const DType dtype = call["self"].dtype();
  return {reduced(loss, call["reduction"]).to(dtype), reshape(is_target, call["target"].sizes()).to(dtype)};
}

constexpr double impossible = -std::numeric_limits<double>::infinity();

/// A list or tensor of lengths, as a column.
Val lengths_of(Val lengths) { return unsqueeze(flatten(lengths.as_tensor().to(DType::int64)), {1}); }

/// Moves each row to the right.
Val shifted(Val x, int steps, Val fill) {
  return slice(concat({full({x.size(0), steps}, fill, x.dtype()), x}, 1), 1, 0, x.size(1)).assume_shape(x.sizes());
}

/// The states of an alignment: each target, with blanks around its labels. Targets come padded, or end to end.
Val ctc_states(Val targets, Val lengths, Val blank) {
  const bool is_padded = targets.rank() == 2;
  const Val longest = is_padded ? targets.size(1) : reduce("ReduceMax", lengths, {0, 1}).as_number();
  const Val starts = is_padded ? row_numbers(targets) * longest : op("CumSum", {lengths, 0}) - lengths;
  const Val states = arange(longest * 2 + 1);
  const Val is_label = floor_mod(states, 2) == 1 && states < lengths * 2;
  const Val symbols = concat({full({1}, blank, DType::int64), flatten(targets.to(DType::int64))}, 0);
  return gather(symbols, 0, where(is_label, starts + states / 2 + 1, 0));
}

/// The forward algorithm, on log-probabilities of shape [time, batch, class]. Returns a loss for each of the batch.
Val ctc_losses(const Call& call, Val log_probabilities) {
  const Val input_lengths = lengths_of(call["input_lengths"]);
  const Val target_lengths = lengths_of(call["target_lengths"]);
  const Val symbols = ctc_states(call["targets"], target_lengths, call["blank"]);
  const Val states = column_numbers(symbols);
  const Val may_skip_blank = symbols != shifted(symbols, 2, call["blank"]);

  const Val start = where(states == 0, 0, full(symbols.sizes(), impossible, log_probabilities.dtype()));
  const Val paths = iterate(log_probabilities.size(0), Direction::forward, start, [&](Val time, Val before) {
    const Val skipping = where(may_skip_blank, shifted(before, 2, impossible), impossible);
    const Val arriving = op("aten::logsumexp", {stack({before, shifted(before, 1, impossible), skipping}, 0), Ints{0}});
    return where(input_lengths > time, arriving + gather_elements(gather(log_probabilities, 0, time), 1, symbols),
                 before);
  });
  const Val is_final = states == target_lengths * 2 || states == target_lengths * 2 - 1;
  return -op("aten::logsumexp", {where(is_final, paths, impossible), Ints{1}});
}

Results ctc_loss(const Call& call) {
  const Val x = widened(call["log_probs"]);
  const bool is_batched = x.rank() == 3;
  Val loss = ctc_losses(call, is_batched ? x : unsqueeze(x, {1}));
  if (call["zero_infinity"].boolean()) loss = where(loss == -impossible, 0, loss);
  if (call["reduction"].integer() == mean) {
    loss = loss / maximum(flatten(lengths_of(call["target_lengths"])).to(x.dtype()), 1);
  }
  return reduced(is_batched ? loss : reshape(loss, {}), call["reduction"]).to(call["log_probs"].dtype());
}

/// Its second result is only for the gradient.
Results unreduced_ctc_loss(const Call& call) { return ctc_losses(call, call["log_probs"]); }

const BuiltInRules rules{Phase::lower,
                         {{"aten::nll_loss_forward", nll_loss},
                          {"aten::nll_loss2d_forward", nll_loss},
                          {"aten::cross_entropy_loss", cross_entropy},
                          {"torch_nn::_linear_cross_entropy_batch_chunked", chunked_linear_cross_entropy},
                          {"torch_nn::_linear_cross_entropy_batch_chunked_no_reduction", chunked_linear_cross_entropy},
                          {"aten::multi_margin_loss", multi_margin_loss},
                          {"aten::multilabel_margin_loss_forward", multilabel_margin_loss},
                          {"aten::ctc_loss", ctc_loss},
                          {"aten::_ctc_loss", unreduced_ctc_loss}}};

}  // namespace
}  // namespace suture
