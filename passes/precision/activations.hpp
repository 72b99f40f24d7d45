#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "passes/precision/layer_inputs.hpp"

namespace suture::editing {

/// Rounds the values around the layers of the main graph to 8 bits, each by a QuantizeLinear and a DequantizeLinear.
/// A runtime merges those with the nodes between them into integer kernels.
class ActivationQuantizer {
 public:
  /// `weights` are those that will be quantized.
  ActivationQuantizer(const Editor& editor, const std::vector<Weight>& weights, const edits::Quantize& edit);

  /// The values that it needs histograms of.
  std::vector<const Value*> candidates() const;
  /// Decides which of them to round and to which levels, and adds the nodes.
  void quantize(const Histograms& histograms);

  bool is_unsigned() const { return !is_symmetric_; }
  /// The levels of the input of a layer with a weight; null if it is not rounded.
  const numeric::Levels* input_levels(const Node& layer) const;
  /// Stores a layer's bias as int32, with the scale of its sums.
  void quantize_bias(Node& layer, std::span<const float> weight_scales) const;
  /// For each output channel, the smallest scale of the weight with which that bias fits; empty if there is none.
  std::vector<float> scale_floors(const Node& layer, std::size_t channels) const;

 private:
  struct Rounded {
    numeric::Levels levels{};
    /// Whether all its readers get it rounded. Otherwise only layers do.
    bool is_result = false;
  };
  enum class Need : std::uint8_t {
    optional,
    required,
    /// It is required, and the result of a last layer. Clipping it would make ties among the highest scores.
    unclipped,
  };
  /// The levels for a value; nothing if it may stay a float and should.
  using Judge = std::function<std::optional<numeric::Levels>(const Value&, Need)>;

  void plan(const Judge& judge);
  void plan_layer(Node& node, const Judge& judge);
  void plan_follower(Node& node, const Judge& judge);
  void round_result(Node& node, Need need, const Judge& judge);
  void add(Value& value, Rounded rounded);
  void insert() const;
  bool is_integer_result(const Value* value) const;

  const Editor& editor_;
  const edits::Quantize& edit_;
  bool is_symmetric_;
  std::unordered_set<const Node*> weighted_;
  /// The nodes that some layer depends on.
  std::unordered_set<const Node*> before_layers_;
  std::unordered_set<const Node*> layers_;
  std::unordered_map<const Value*, Rounded> rounded_;
  std::unordered_map<const Node*, numeric::Levels> input_levels_;
  std::vector<Value*> order_;
};

}  // namespace suture::editing
