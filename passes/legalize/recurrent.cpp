// LSTM, GRU and RNN as one layer for each direction, and as a Loop over their steps.

#include <algorithm>

#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

/// The parameters of one direction.
class Cell {
 public:
  Cell(const Call& call, std::int64_t direction) : call_(&call), direction_(direction), size_(call["R"].size(2)) {}

  /// The part of every gate that comes from the input, for all steps at once.
  Val from_input(Val x) const { return with_bias(op("MatMul", {x, transpose(own("W"), 0, 1)}), 0, 0, gate_count()); }

  /// Returns the next hidden state, and for an LSTM the next cell state.
  Vals step(Val input, const Vals& states) const {
    if (call_->is("LSTM")) return lstm(input + from_hidden(states[0], 0, 4), states[1]);
    if (call_->is("GRU")) return {gru(input, states[0])};
    return {activated(input + from_hidden(states[0], 0, 1), 0, "Tanh")};
  }

 private:
  std::int64_t gate_count() const { return call_->is("LSTM") ? 4 : call_->is("GRU") ? 3 : 1; }
  Val own(const char* name) const { return gather((*call_)[name], 0, direction_); }
  Val gates(Val all, std::int64_t first, std::int64_t end, std::int64_t axis = -1) const {
    return slice(all, axis, size_ * first, size_ * end);
  }
  Val gate(Val all, std::int64_t index) const { return gates(all, index, index + 1); }

  Val with_bias(Val y, std::int64_t offset, std::int64_t first, std::int64_t end) const {
    return (*call_)["B"].is_none() ? y : y + gates(own("B"), offset + first, offset + end);
  }

  Val from_hidden(Val hidden, std::int64_t first, std::int64_t end) const {
    return with_bias(op("MatMul", {hidden, transpose(gates(own("R"), first, end, 0), 0, 1)}), gate_count(), first, end);
  }

  /// `index` counts the activations of one direction.
  Val activated(Val x, std::int64_t index, const char* usual) const {
    const Vals names = (*call_)["activations"].elements();
    const std::int64_t count = std::max<std::int64_t>(gate_count() - 1, 1);
    const std::string name = names.empty() ? usual : names.at((direction_ * count) + index).text();
    if (name != "Sigmoid" && name != "Tanh" && name != "Relu") decline("its activation is " + name);
    return op(name, {x});
  }

  Vals lstm(Val all, Val cell) const {
    const auto opened = [&](std::int64_t index, Val seen) {
      const Val x = gate(all, index);
      return activated((*call_)["P"].is_none() ? x : x + (gate(own("P"), index) * seen), 0, "Sigmoid");
    };
    const Val next = (opened(2, cell) * cell) + (opened(0, cell) * activated(gate(all, 3), 1, "Tanh"));
    return {opened(1, next) * activated(next, 2, "Tanh"), next};
  }

  Val gru(Val input, Val hidden) const {
    const Val both = activated(gates(input, 0, 2) + from_hidden(hidden, 0, 2), 0, "Sigmoid");
    const Val reset = gate(both, 1);
    const Val recalled =
        (*call_)["linear_before_reset"].is(1) ? reset * from_hidden(hidden, 2, 3) : from_hidden(reset * hidden, 2, 3);
    const Val fresh = activated(gate(input, 2) + recalled, 1, "Tanh");
    return fresh + (gate(both, 0) * (hidden - fresh));
  }

  const Call* call_;
  std::int64_t direction_;
  Val size_;
};

/// Returns the sequence and then the last states. A state stands still outside the length of its sequence.
Vals run_direction(const Call& call, std::int64_t direction) {
  const Cell cell(call, direction);
  const Val x = call["X"];
  const Val steps = x.size(0);
  const Vals sizes{x.size(1), call["R"].size(2)};
  const auto initial = [&](const char* name) {
    return call[name].is_none() ? full(sizes, 0, x.dtype()) : gather(call[name], 0, direction).assume_shape(sizes);
  };
  const bool is_reverse = direction == 1 || call["direction"].text() == "reverse";
  const Val inputs = cell.from_input(x);
  const Val lengths = call["sequence_lens"].to(DType::int64);
  const Vals start = call.is("LSTM") ? Vals{initial("initial_h"), initial("initial_c")} : Vals{initial("initial_h")};
  const Vals last = loop(steps, start, [&](Val iteration, const Vals& states) {
    const Val time = is_reverse ? steps - 1 - iteration : iteration;
    Vals next = cell.step(gather(inputs, 0, time), states);
    if (lengths.is_none()) return joined({next, {next[0]}});
    const Val is_inside = unsqueeze(lengths, {1}) > time;
    for (std::size_t k = 0; k < next.size(); ++k) next[k] = where(is_inside, next[k], states[k]).assume_shape(sizes);
    return joined({next, {where(is_inside, next[0], 0)}});
  });
  const Val sequence = last.back().assume_shape(joined({{steps}, sizes}));
  return joined({{is_reverse ? slice(sequence, 0, {}, {}, -1) : sequence}, sublist(last, 0, -1)});
}

Results as_loop(const Call& call) {
  if (!call["clip"].is_none() || call["input_forget"].is(1) || call["layout"].is(1))
    decline("it clips, couples its gates, or has the batch first");
  std::vector<Vals> parts(call.is("LSTM") ? 3 : 2);
  for (std::int64_t direction = 0; direction < call["R"].fixed_dim(0); ++direction) {
    for (std::size_t k = 0; const Val part : run_direction(call, direction)) parts[k++].push_back(part);
  }
  Vals results;
  for (std::size_t k = 0; k < call.output_count; ++k) results.push_back(stack(parts.at(k), k == 0 ? 1 : 0));
  return Results::of(results);
}

/// A backward direction is a forward one on the reversed sequence.
Results as_forward_layers(const Call& call) {
  const std::string heading = call["direction"].text();
  if (heading == "forward" || !call["sequence_lens"].is_none() || call["layout"].is(1) ||
      !call["activation_alpha"].is_none() || !call["activation_beta"].is_none())
    return Results::no_match();
  const std::int64_t count = call["R"].fixed_dim(0);
  std::vector<Vals> parts(call.output_count);
  for (std::int64_t direction = 0; direction < count; ++direction) {
    const auto oriented = [&](Val x) { return direction == count - 1 ? slice(x, 0, {}, {}, -1) : x; };
    Vals inputs{oriented(call["X"])};
    for (const Val each : sublist(call.arguments, 1))
      inputs.push_back(each.is_none() ? each : slice(each, 0, direction, direction + 1));
    Keywords keywords;
    for (const Attribute& attribute : call.node->attributes) {
      Val value = call[attribute.name];
      const auto share = attribute.name == "activations" ? std::ssize(value.elements()) / count : 0;
      if (share > 0) value = sublist(value.elements(), direction * share, (direction + 1) * share);
      if (attribute.name != "direction") keywords.push_back({attribute.name, value});
    }
    const Vals results = ops(parts.size(), call.signature->name, inputs, keywords);
    for (std::size_t k = 0; k < parts.size(); ++k) parts[k].push_back(k == 0 ? oriented(results[k]) : results[k]);
  }
  Vals results;
  for (const Vals& each : parts) results.push_back(concat(each, results.empty() ? 1 : 0));
  return Results::of(results);
}

const BuiltInRules rules{Phase::legalize,
                         {{"LSTM", as_forward_layers},
                          {"GRU", as_forward_layers},
                          {"RNN", as_forward_layers},
                          {"LSTM", as_loop},
                          {"GRU", as_loop},
                          {"RNN", as_loop}}};

}  // namespace
}  // namespace suture
