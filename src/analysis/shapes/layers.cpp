// Whole layers: normalization with statistics, recurrence, attention and losses.
#include "analysis/shapes/handlers.hpp"

namespace suture::inference {
namespace {

void batch_normalization(Site& site) {
  site.set_shape(site.shape());
  if (site.rank() < 2 || site.integer("spatial", 1) == 0) return;
  for (std::size_t output = 1; output < site.results.size(); ++output) site.set_shape({site.shape()[1]}, output);
}

void layer_normalization(Site& site) {
  Shape statistics = site.shape();
  std::fill(statistics.begin() + axis_in(site.integer("axis", -1), site.rank()), statistics.end(), 1);
  site.set_shape(site.shape());
  for (std::size_t output = 1; output < site.results.size(); ++output) {
    site.set_shape(statistics, output);
    site.results[output].dtype = dtype_from_onnx(site.integer("stash_type", 1)).value_or(DType::undefined);
  }
}

void recurrent(Site& site) {
  const Shape input = site.has_shape(0) ? site.shape() : fresh_shape(3);
  const bool batch_first = site.integer("layout") != 0;
  const Dim batch = input.at(batch_first ? 0 : 1);
  const Dim steps = input.at(batch_first ? 1 : 0);
  const Dim directions = site.text("direction") == "bidirectional" ? 2 : 1;
  const Dim hidden =
      site.has("hidden_size") || !site.has_shape(2) ? as_size(site.scalar("hidden_size")) : site.shape(2).at(2);
  site.set_all_shapes(batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden});
  site.set_shape(batch_first ? Shape{batch, steps, directions, hidden} : Shape{steps, directions, batch, hidden});
}

void attention(Site& site) {
  const auto by_heads = [&](std::size_t input, std::string_view head_count) {
    const Shape& shape = site.shape(input);
    const Dim heads = site.integer(head_count);
    return shape.size() == 3 ? Shape{shape[0], heads, shape[1], floor_div(shape[2], heads)} : shape;
  };
  const Shape query = by_heads(0, "q_num_heads");
  const Shape key = by_heads(1, "kv_num_heads");
  const Shape value = by_heads(2, "kv_num_heads");
  const Dim past = site.has_shape(4) ? site.shape(4).at(2) : site.node.input(4) ? Dim::fresh() : 0;
  const Dim total = past + key.at(2);
  const Dim batch = query.at(0);
  site.set_shape(site.rank() == 3 ? Shape{batch, query[2], query[1] * value.at(3)}
                                  : Shape{batch, query.at(1), query.at(2), value.at(3)});
  site.set_shape({batch, key[1], total, key.at(3)}, 1);
  site.set_shape({batch, value[1], total, value[3]}, 2);
  site.set_shape({batch, query[1], query[2], total}, 3);
}

void loss(Site& site) {
  if (site.text("reduction") != "none") {
    site.set_shape({});
  } else if (site.has_shape(1)) {
    site.set_shape(site.shape(1));
  }
  if (site.has_shape(0)) site.set_shape(site.shape(), 1);
}

}  // namespace

Handlers layer_handlers() {
  return {
      {"BatchNormalization", 1, batch_normalization},
      {"LayerNormalization", 1, layer_normalization},
      {trait::recurrent, 0, recurrent},
      {"Attention", 3, attention},
      {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", 0, loss},
  };
}

}  // namespace suture::inference
