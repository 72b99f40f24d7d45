#include "passes/precision/layer_inputs.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "ir/floats.hpp"
#include "ir/ops/traits.hpp"
#include "numeric/quantize.hpp"
#include "passes/precision/calibration.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

using Kind = WeightReader::Kind;

/// The moments of wider inputs would take gigabytes for each layer.
constexpr std::size_t max_columns = 1 << 14;
/// Of each convolution, from each file.
constexpr std::size_t max_windows = 1024;

/// A layer whose input adds to some moments.
struct Source {
  const Node* layer;
  numeric::SecondMoments* moments;
};

bool can_observe(const WeightReader& reader) {
  const Node& node = *reader.node;
  if (node.graph().owner() != nullptr) return false;
  return reader.kind == Kind::product ||
         (reader.kind == Kind::convolution && node.attribute_or<std::int64_t>("group", 1) == 1);
}

void add_vectors(const Source& source, const Tensor& input, std::span<const float> numbers, std::mt19937_64& random) {
  const std::size_t width = source.moments->size();
  if (numbers.empty()) return;
  if (!source.layer->is("Conv")) return source.moments->add({numbers.data(), numbers.size() / width, width});
  const Ints& weight = source.layer->input(1)->constant()->shape();
  const numeric::Windows windows{static_cast<std::size_t>(weight[1]),
                                 {input.shape().begin() + 2, input.shape().end()},
                                 {weight.begin() + 2, weight.end()},
                                 source.layer->attribute_or<Ints>("dilations", Ints(weight.size() - 2, 1))};
  const std::vector<float> rows = numeric::sample_windows(numbers, windows, max_windows, random);
  source.moments->add({rows.data(), rows.size() / width, width});
}

/// The constant with one factor for each channel that `value` was last multiplied by, as at the end of a normalization.
const Tensor* gain_of(const Value* value, std::size_t width) {
  for (const Node* node = value->producer(); node != nullptr; node = value->producer()) {
    const auto is_constant = [](const Value* input) { return input != nullptr && input->constant() != nullptr; };
    const auto constant = std::ranges::find_if(node->inputs(), is_constant);
    const bool has_constant = constant != node->inputs().end();
    if (node->is("Mul") || node->signature().op_type.ends_with("Normalization")) {
      const Tensor* gain = has_constant && value->index() == 0 ? (*constant)->constant() : nullptr;
      const bool fits = gain != nullptr && is_floating(gain->dtype()) && gain->has_numbers();
      return fits && std::cmp_equal(gain->element_count(), width) ? gain : nullptr;
    }
    if (!has_trait(*node, trait::moves_data) && !node->is("Cast") && !(node->is("Add") && has_constant)) break;
    value = node->input(node->is("Add") && is_constant(node->input(0)) ? 1 : 0);
  }
  return nullptr;
}

}  // namespace

Calibration calibrate(const Editor& editor, const std::vector<Weight>& weights,
                      const std::vector<const Value*>& activations) {
  Calibration found;
  std::vector<const Value*> observed;
  std::unordered_map<const Value*, std::vector<Source>> sources;
  const auto observe = [&](const Value* value) -> std::vector<Source>& {
    if (!sources.contains(value)) observed.push_back(value);
    return sources[value];
  };
  for (const Value* value : activations) {
    observe(value);
    found.histograms[value];
  }
  std::map<std::vector<const void*>, std::shared_ptr<numeric::SecondMoments>> shared;
  for (const Weight& weight : weights) {
    std::vector<const Node*> layers;
    std::vector<const void*> key;
    for (const WeightReader& reader : weight.readers) {
      if (!can_observe(reader) || weight.matrix.columns > max_columns) continue;
      layers.push_back(reader.node);
      key.push_back(reader.kind == Kind::product ? static_cast<void*>(reader.node->input(0)) : reader.node);
    }
    std::shared_ptr<numeric::SecondMoments>& moments = shared[key];
    if (!moments && !layers.empty()) {
      moments = std::make_shared<numeric::SecondMoments>(weight.matrix.columns);
      for (const Node* layer : layers) observe(layer->input(0)).push_back({layer, moments.get()});
    }
    found.moments.push_back(moments);
  }

  Probe probe(editor);
  std::vector<Value*> copies(observed.size());
  std::ranges::transform(observed, copies.begin(), [&](const Value* value) { return &probe.copy_of(*value); });
  std::mt19937_64 random(editor.options.verification.seed);
  probe.run(copies, [&](const Tensors& tensors) {
    for (std::size_t index = 0; index < observed.size(); ++index) {
      const Value* value = observed[index];
      const Floats numbers(tensors.at(index).tensor);
      if (const auto histogram = found.histograms.find(value); histogram != found.histograms.end())
        histogram->second.add(numbers.span());
      // The squares must fit float32 too.
      if (!sources[value].empty() && !(numeric::largest_magnitude(numbers.span()) < 1e12F))
        fail(Status::model, "on the data, `{}` is huge or not finite. Pass its readers to --except.", value->name);
      for (const Source& source : sources[value]) add_vectors(source, tensors[index].tensor, numbers.span(), random);
    }
  });
  return found;
}

InputGuesser::InputGuesser(const std::vector<Weight>& weights) {
  std::map<std::size_t, const WeightMatrix*> longest;
  for (const Weight& weight : weights) {
    if (!weight.is_read_by(Kind::lookup)) continue;
    const WeightMatrix*& table = longest[weight.matrix.columns];
    if (table == nullptr || table->rows < weight.matrix.rows) table = &weight.matrix;
  }
  for (const auto& [width, table] : longest) {
    std::vector<float>& sums = embeddings_[width] = std::vector<float>(width);
    table->read([&](const numeric::MatrixView& rows) { numeric::add_column_squares(rows, sums); });
  }
}

/// A few channels of a transformer are far larger than the rest in every layer. They are large in its embedding too.
std::vector<float> InputGuesser::importance_for(const Weight& weight) const {
  const std::size_t width = weight.matrix.columns;
  const auto reader = std::ranges::find(weight.readers, Kind::product, &WeightReader::kind);
  const Tensor* gain = reader != weight.readers.end() ? gain_of(reader->node->input(0), width) : nullptr;
  if (gain == nullptr) return {};
  const auto embedding = embeddings_.find(width);
  std::vector<float> importance = embedding != embeddings_.end() ? embedding->second : std::vector<float>(width, 1);
  const Floats factors(*gain);
  for (std::size_t column = 0; const float factor : factors.span()) importance[column++] *= factor * factor;
  return importance;
}

}  // namespace suture::editing
