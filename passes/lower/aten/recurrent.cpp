// Recurrent layers over whole sequences, padded or packed. Within this file, sequences are [time, batch, features].
#include "passes/lower/aten/sizes.hpp"
#include "rewrite/built_in.hpp"

namespace suture {
namespace {

struct Cell {
  std::string_view step;
  std::string_view onnx_name;
  /// PyTorch's gates, in ONNX's order.
  Ints gate_order;
  /// Of a plain RNN.
  const char* activation = nullptr;
};
const Cell lstm{"aten::lstm_cell", "LSTM", {0, 3, 1, 2}};
const Cell gru{"aten::gru_cell", "GRU", {1, 0, 2}};
const Cell tanh_cell{"aten::rnn_tanh_cell", "RNN", {0}, "Tanh"};
const Cell relu_cell{"aten::rnn_relu_cell", "RNN", {0}, "Relu"};

/// One layer in one direction.
struct Direction {
  Val input_weight, hidden_weight, input_bias, hidden_bias, projection;
  bool is_reverse = false;
  /// Of a dynamically quantized layer, whose weights are packed with their biases: whether inputs get only 7 bits.
  Val reduces_range;

  bool is_quantized() const { return !reduces_range.is_none(); }
};

/// The output of a layer, and its states: h, and for an LSTM c, each [directions, batch, features].
struct Pass {
  Val sequence;
  Vals states;
};

Val in_onnx_order(const Cell& cell, Val gates, Val size) {
  Vals parts;
  for (const std::int64_t gate : cell.gate_order) parts.push_back(slice(gates, 0, size * gate, size * (gate + 1)));
  return concat(parts, 0);
}

Pass layer_as_node(const Cell& cell, const std::vector<Direction>& directions, const Pass& input, Val lengths) {
  const Val size = directions[0].hidden_weight.size(1);
  const auto ordered = [&](Val gates) { return in_onnx_order(cell, gates, size); };
  Vals w, r, b;
  for (const Direction& direction : directions) {
    w.push_back(ordered(direction.input_weight));
    r.push_back(ordered(direction.hidden_weight));
    if (direction.input_bias.is_none()) continue;
    b.push_back(concat({ordered(direction.input_bias), ordered(direction.hidden_bias)}, 0));
  }
  const char* heading = directions.size() == 2 ? "bidirectional" : directions[0].is_reverse ? "reverse" : "forward";
  Keywords attributes{{"hidden_size", size}, {"direction", heading}};
  if (&cell == &gru) attributes.push_back({"linear_before_reset", 1});
  if (cell.activation != nullptr) attributes.push_back({"activations", Vals(directions.size(), cell.activation)});

  const Val x = input.sequence;
  const Vals inputs{x, stack(w, 0), stack(r, 0), b.empty() ? Val() : stack(b, 0), lengths.to(DType::int32)};
  const Vals results = ops(1 + input.states.size(), cell.onnx_name, joined({inputs, input.states}), attributes);
  const Val y = directions.size() == 1 ? squeeze(results[0], {1})
                                       : reshape(transpose(results[0], 1, 2), {x.size(0), x.size(1), size * 2});
  return {y, sublist(results, 1)};
}

/// The input is quantized by its range, to which rows that are not `present` must not add.
Val quantized_linear(const Direction& direction, Val x, Val packed, Val present) {
  const Val rows = present.is_none() ? x : where(unsqueeze(present, {-1}), x, 0);
  return op("quantized::linear_dynamic", {rows, packed, direction.reduces_range});
}

/// For a quantized layer, `x` has been through the input weight.
Vals step(const Cell& cell, const Direction& direction, Val x, const Vals& states, Val present) {
  if (direction.is_quantized()) {
    return ops(states.size(), &cell == &lstm ? "aten::_thnn_fused_lstm_cell" : "aten::_thnn_fused_gru_cell",
               {x, quantized_linear(direction, states[0], direction.hidden_weight, present), states.back()});
  }
  return ops(states.size(), cell.step,
             {x, &cell == &lstm ? list(states) : states[0], direction.input_weight, direction.hidden_weight,
              direction.input_bias, direction.hidden_bias});
}

/// Returns the last states and then the sequence. A state stands still outside the length of its sequence.
Vals direction_as_loop(const Cell& cell, const Direction& direction, Val x, const Vals& initial, Val lengths) {
  const Val steps = x.size(0);
  const auto present_at = [&](Val time) { return lengths.is_none() ? Val() : lengths > time; };
  if (direction.is_quantized())
    x = quantized_linear(direction, x, direction.input_weight, present_at(unsqueeze(arange(steps), {1})));
  Vals results = loop(steps, initial, [&](Val iteration, const Vals& states) {
    const Val time = direction.is_reverse ? steps - 1 - iteration : iteration;
    Vals next = step(cell, direction, gather(x, 0, time), states, present_at(time));
    if (!direction.projection.is_none()) next[0] = op("aten::linear", {next[0], direction.projection});
    for (std::size_t k = 0; k < next.size(); ++k) {
      if (!lengths.is_none()) next[k] = where(unsqueeze(lengths, {1}) > time, next[k], states[k]);
      next[k].assume_shape(initial[k].sizes());
    }
    return joined({next, {next[0]}});
  });
  results.back().assume_shape(joined({{steps}, initial[0].sizes()}));
  if (direction.is_reverse) results.back() = slice(results.back(), 0, {}, {}, -1);
  return results;
}

Pass layer_as_loops(const Cell& cell, const std::vector<Direction>& directions, const Pass& input, Val lengths) {
  Vals sequences;
  std::vector<Vals> states(input.states.size());
  for (std::size_t index = 0; index < directions.size(); ++index) {
    Vals initial;
    for (const Val state : input.states) initial.push_back(gather(state, 0, index));
    const Vals results = direction_as_loop(cell, directions[index], input.sequence, initial, lengths);
    for (std::size_t k = 0; k < states.size(); ++k) states[k].push_back(results[k]);
    sequences.push_back(results.back());
  }
  Pass output{concat(sequences, 2), {}};
  for (const Vals& state : states) output.states.push_back(stack(state, 0));
  return output;
}

/// ONNX's layers have no projection, no quantization and a fixed size, and runtimes lack them for float64.
Pass layer(const Cell& cell, const std::vector<Direction>& directions, const Pass& input, Val lengths) {
  const bool has_node = !directions[0].is_quantized() && directions[0].projection.is_none() &&
                        directions[0].hidden_weight.size(1).is_constant() && input.sequence.dtype() != DType::float64;
  return (has_node ? layer_as_node : layer_as_loops)(cell, directions, input, lengths);
}

/// The state of PyTorch's `CellParamsBase`: its kind, tensors, reals, integers and packed weights.
Direction quantized_direction(Val state, bool is_reverse) {
  const Vals parts = state.is_list() ? state.elements() : Vals();
  if (parts.size() != 5 || parts[4].elements().size() != 2) decline("its packed weights cannot be read");
  const Vals flags = parts[3].elements();
  const Vals weights = parts[4].elements();
  return {.input_weight = weights[0],
          .hidden_weight = weights[1],
          .is_reverse = is_reverse,
          .reduces_range = !flags.empty() && flags[0].boolean()};
}

/// The parameters of each direction of each layer come in a run: two weights, two biases if any, a projection if any.
std::vector<Direction> directions_of(const Call& call, std::int64_t layer_index) {
  const Vals parameters = call["params"].elements();
  const std::int64_t count = call["bidirectional"].boolean() ? 2 : 1;
  const bool has_biases = call["has_biases"].boolean();
  const std::int64_t run = std::ssize(parameters) / (count * call["num_layers"].integer());
  std::vector<Direction> directions;
  if (call.signature->op_type.starts_with("quantized_")) {
    for (std::int64_t index = 0; index < count; ++index)
      directions.push_back(quantized_direction(parameters.at((layer_index * count) + index), index == 1));
    return directions;
  }
  if (run < (has_biases ? 4 : 2)) decline("it has too few parameters for its layers");
  for (std::int64_t index = 0; index < count; ++index) {
    const Vals own = sublist(parameters, (layer_index * count + index) * run);
    directions.push_back({own[0], own[1], has_biases ? own[2] : Val(), has_biases ? own[3] : Val(),
                          run % 2 == 1 ? own[run - 1] : Val(), index == 1});
  }
  return directions;
}

Pass all_layers(const Cell& cell, const Call& call, Val x, const Vals& initial, Val lengths) {
  const std::int64_t layers = call["num_layers"].integer();
  if (layers < 1) decline("it has no layers");
  std::vector<Vals> last(initial.size());
  for (std::int64_t index = 0; index < layers; ++index) {
    if (index > 0) x = op("aten::dropout", {x, call["dropout"], call["train"]});
    const std::vector<Direction> directions = directions_of(call, index);
    const auto count = std::ssize(directions);
    Pass input{x, {}};
    for (const Val state : initial) input.states.push_back(slice(state, 0, index * count, (index + 1) * count));
    const Pass output = layer(cell, directions, input, lengths);
    for (std::size_t k = 0; k < last.size(); ++k) last[k].push_back(output.states[k]);
    x = output.sequence;
  }
  Pass output{x, {}};
  for (const Vals& state : last) output.states.push_back(concat(state, 0));
  return output;
}

/// The layout of a packed sequence: at each time, the rows of the sequences that have not yet ended.
class Packing {
 public:
  static Packing of_lengths(Val lengths) {
    const Val steps = reduce("ReduceMax", lengths, {0}).as_number();
    return Packing(unsqueeze(arange(steps), {1}) < lengths);
  }
  static Packing of_batch_sizes(Val batch_sizes, Val batch) {
    return Packing(arange(batch) < unsqueeze(batch_sizes, {1}));
  }

  Val lengths() const { return reduce("ReduceSum", present_.to(DType::int64), {0}); }
  Val batch_sizes() const { return reduce("ReduceSum", present_.to(DType::int64), {1}); }

  Val pack(Val padded) const {
    const Val used = slice(padded, 0, 0, present_.size(0));
    const Val rows = reshape(used, joined({{used.size(0) * used.size(1)}, sublist(used.sizes(), 2)}));
    return op("Compress", {rows, flatten(present_)}, {{"axis", 0}});
  }

  Val unpack(Val packed, Val padding) const {
    const Val starts = op("CumSum", {batch_sizes(), 0}, {{"exclusive", 1}});
    const Val rows = gather(packed, 0, where(present_, window_positions(starts, arange(present_.size(1))), 0));
    return where(along_axis(present_, 0, rows.rank()), rows, padding.to(packed.dtype()));
  }

 private:
  explicit Packing(Val present) : present_(present) {}

  /// [time, batch]
  Val present_;
};

/// To and from the layout that `batch_first` asks for.
Val swapped(Val x, const Call& call) { return call["batch_first"].boolean() ? transpose(x, 0, 1) : x; }

Results pack_padded_sequence(const Call& call) {
  const Packing packing = Packing::of_lengths(call["lengths"].to(DType::int64));
  return {packing.pack(swapped(call["input"], call)), packing.batch_sizes()};
}

Results pad_packed_sequence(const Call& call) {
  Val batch_sizes = call["batch_sizes"];
  const Val missing = maximum(call["total_length"] - batch_sizes.size(0), 0);
  batch_sizes = pad_spatial(batch_sizes, {0}, {missing});
  const Packing packing = Packing::of_batch_sizes(batch_sizes, gather(batch_sizes, 0, 0).as_number());
  return {swapped(packing.unpack(call["data"], call["padding_value"]), call), packing.lengths()};
}

Rule recurrent(std::string name, const Cell& cell, Rule::Takes takes = Rule::Takes::plain) {
  return {std::move(name),
          [&cell](const Call& call) {
            const Vals initial = &cell == &lstm ? call["hx"].elements() : Vals{call["hx"]};
            if (call["batch_sizes"].is_none()) {
              const Pass output = all_layers(cell, call, swapped(call["input"], call), initial, {});
              return Results::of(joined({{swapped(output.sequence, call)}, output.states}));
            }
            const Packing packing = Packing::of_batch_sizes(call["batch_sizes"], initial.at(0).size(1));
            const Pass output = all_layers(cell, call, packing.unpack(call["data"], 0), initial, packing.lengths());
            return Results::of(joined({{packing.pack(output.sequence)}, output.states}));
          },
          takes};
}

/// What a decomposed program may hold for one direction of one LSTM layer.
Results mkldnn_rnn_layer(const Call& call) {
  if (!call["mode"].is(2)) decline("it is not an LSTM");
  const Val x = call["input"];
  const bool has_biases = call["has_biases"].boolean();
  const Direction direction{.input_weight = call["weight0"],
                            .hidden_weight = call["weight1"],
                            .input_bias = has_biases ? call["weight2"] : Val(),
                            .hidden_bias = has_biases ? call["weight3"] : Val(),
                            .is_reverse = call["reverse"].boolean()};
  const Vals state_sizes{1, x.size(1), call["hidden_size"]};
  const Pass output =
      layer(lstm, {direction}, {x, {reshape(call["hx_"], state_sizes), reshape(call["cx_"], state_sizes)}}, {});
  return {output.sequence, reshape(output.states[0], call["hx_"].sizes()),
          reshape(output.states[1], call["cx_"].sizes())};
}

const BuiltInRules rules{Phase::lower,
                         {recurrent("aten::lstm", lstm),
                          recurrent("aten::gru", gru),
                          recurrent("aten::quantized_lstm", lstm, Rule::Takes::anything),
                          recurrent("aten::quantized_gru", gru, Rule::Takes::anything),
                          recurrent("aten::rnn_tanh", tanh_cell),
                          recurrent("aten::rnn_relu", relu_cell),
                          {"aten::mkldnn_rnn_layer", mkldnn_rnn_layer},
                          {"aten::_pack_padded_sequence", pack_padded_sequence},
                          {"aten::_pad_packed_sequence", pad_packed_sequence}}};

}  // namespace
}  // namespace suture
