// `edit --quantize`: chooses a scheme for each weight, and rounds one weight at a time.

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "ir/ops/traits.hpp"
#include "passes/legalize/legalize.hpp"
#include "passes/precision/activations.hpp"
#include "passes/precision/exceptions.hpp"
#include "passes/precision/layer_inputs.hpp"
#include "passes/precision/stored_weights.hpp"
#include "pipeline/stage.hpp"
#include "support/fail.hpp"

namespace suture::editing {
namespace {

using Kind = WeightReader::Kind;

constexpr std::int64_t default_block_size = 32;

void require_valid(const edits::Quantize& edit, const Settings& options) {
  if (edit.dtype != "int8" && edit.dtype != "int4")
    fail(Status::usage, "--quantize {}: choose int8 or int4", edit.dtype);
  const std::int64_t block = edit.block_size.value_or(0);
  if (block != 0 && (block < 16 || block > 256 || !std::has_single_bit(static_cast<std::uint64_t>(block))))
    fail(Status::usage, "--block-size {}: choose 16, 32, 64, 128 or 256, or 0 for one scale for each channel", block);
  if (!edit.activations) return;
  if (edit.dtype != "int8" || block != 0)
    fail(Status::usage, "--activations needs --quantize int8 without blocks, as integer kernels take no other weights");
  if (options.verification.data.empty())
    fail(Status::usage, "--activations needs typical inputs to fix the scales. Give them with --data FILE.npz.");
}

/// Scales would take much of the room that a small weight saves, and the few rows of a small table reach every token.
bool is_worth_quantizing(const Weight& weight, bool with_activations) {
  const WeightMatrix& matrix = weight.matrix;
  if (weight.is_read_by(Kind::lookup)) return matrix.rows >= 16 && matrix.columns >= 32;
  return with_activations ? matrix.columns > 1 || weight.is_read_by(Kind::convolution)
                          : matrix.columns >= 16 && matrix.rows * matrix.columns >= 256;
}

/// Scaled so that the largest is 1, and none so small that its column would be clipped at will.
std::vector<float> normalized(std::vector<float> importance) {
  const float largest = numeric::largest_magnitude(importance);
  if (!std::isfinite(largest) || largest == 0) return {};
  std::vector<float> sorted = importance;
  const auto median = sorted.begin() + (std::ssize(sorted) / 2);
  std::ranges::nth_element(sorted, median);
  for (float& each : importance) each = ((each + (*median / 20)) / largest) + 1e-9F;
  return importance;
}

float finite_magnitude(const Weight& weight, const numeric::MatrixView& rows) {
  const float largest = numeric::largest_magnitude({rows.data, rows.rows * rows.columns});
  // The squares must fit float32 too.
  if (!(largest < 1e15F))
    fail(Status::model, "the weight `{0}` holds {1}, which cannot be quantized. Add --except '{0}'.",
         weight.value().name, largest);
  return largest;
}

class Quantizer {
 public:
  Quantizer(const Editor& editor, const edits::Quantize& edit) : editor_(editor), edit_(edit) {}

  void run() {
    find();
    if (raise_opset()) find();
    if (edit_.activations) activations_.emplace(editor_, weights_, edit_);
    calibration_.moments.resize(weights_.size());
    if (!editor_.options.verification.data.empty())
      calibration_ =
          calibrate(editor_, weights_, activations_ ? activations_->candidates() : std::vector<const Value*>());
    if (activations_) activations_->quantize(calibration_.histograms);

    std::vector<std::vector<float>> guesses(weights_.size());
    if (is_int4()) {
      const InputGuesser guesser(weights_);
      std::ranges::transform(weights_, guesses.begin(),
                             [&](const Weight& each) { return guesser.importance_for(each); });
    }
    WeightStore store(editor_);
    for (std::size_t index = 0; index < weights_.size(); ++index) {
      report_progress("quantizing", index, weights_.size());
      quantize(weights_[index], std::move(calibration_.moments[index]), std::move(guesses[index]), store);
    }
    report_progress("quantizing", weights_.size(), weights_.size());
    editor_.prune();
    add_notes();
  }

 private:
  bool is_int4() const { return edit_.dtype == "int4"; }

  void find() {
    weights_ = find_weights(editor_.graph());
    std::erase_if(weights_, [&](const Weight& weight) {
      const auto stays = [&](const WeightReader& reader) {
        for (const Node* node = reader.node; node != nullptr; node = node->graph().owner()) {
          if (is_excepted(*node, edit_.exceptions)) return true;
        }
        return reader.node->is_exit();
      };
      const auto is_named = [&](const Weight::Copy& copy) { return is_excepted(*copy.value, edit_.exceptions); };
      return !is_worth_quantizing(weight, edit_.activations) || std::ranges::any_of(weight.readers, stays) ||
             std::ranges::any_of(weight.copies, is_named);
    });
    if (weights_.empty()) {
      fail(Status::model,
           "the model has no floating weight of a layer or an embedding that is left to quantize; very small "
           "ones stay floats. If its weights are inputs or are computed, run `suture fix --simplify` first.");
    }
    const auto is_single = [](const Weight& weight) { return weight.matrix.tensor.dtype() == DType::float32; };
    if (edit_.activations && !std::ranges::all_of(weights_, is_single))
      fail(Status::model, "--activations needs a model in float32. Put --dtype float32 before --quantize.");
  }

  WeightForm form_of(const Weight& weight) const {
    if (!edit_.activations) {
      const bool fits = fits_blocked_operators(weight, edit_.block_size.value_or(default_block_size), target_);
      return fits ? WeightForm::blocked_operators : WeightForm::dequantized;
    }
    return weight.is_read_by(Kind::other) ? WeightForm::one_scale : WeightForm::integer_layer;
  }

  numeric::Scheme scheme_of(const Weight& weight, WeightForm form) const {
    const bool is_blocked = form == WeightForm::blocked_operators;
    const std::int64_t block = edit_.block_size.value_or(is_blocked || is_int4() ? default_block_size : 0);
    numeric::Scheme scheme{-127, 127, false, block > 0 ? static_cast<std::size_t>(block) : weight.matrix.columns};
    if (is_int4()) {
      // Zero points fit the weights better, but slow MatMulNBits down by a fifth.
      scheme.has_zero_point = !is_blocked && !needs_symmetric_levels(target_);
      scheme.lowest = scheme.has_zero_point ? 0 : is_blocked ? -8 : -7;
      scheme.highest = scheme.has_zero_point ? 15 : 7;
    }
    if (const DType dtype = weight.matrix.tensor.dtype(); is_half(dtype)) {
      scheme.scale_digits = dtype == DType::float16 ? 11 : 8;
      if (dtype == DType::float16) scheme.smallest_scale = 0x1p-24F;
    }
    return scheme;
  }

  /// Returns whether nodes were converted.
  bool raise_opset() const {
    int needed = 0;
    for (const Weight& weight : weights_) {
      if (form_of(weight) == WeightForm::blocked_operators) continue;
      const bool has_blocks = is_int4() || edit_.block_size.value_or(0) > 0;
      needed = std::max(needed, has_blocks ? 21 : is_half(weight.matrix.tensor.dtype()) ? 19 : 13);
    }
    if (target_.is_named && needed > target_.max_opset) {
      fail(Status::model, "these weights need opset {}, and {} stops at {}. Use --quantize int8 on a float32 model.",
           needed, target_.name, target_.max_opset);
    }
    const int old = editor_.opset();
    if (needed <= old) return false;
    const int chosen = legalize_at_least(editor_.model, needed, editor_.context);
    editor_.model.ir_version = 0;
    editor_.report.note(fmt::format("The opset was raised from {} to {} for DequantizeLinear.", old, chosen));
    editor_.prune();
    editor_.infer();
    return true;
  }

  /// Fits the weight to the integer kernels that will read it. Returns the floors of its scales.
  std::vector<float> suit_integer_layers(const Weight& weight, WeightForm form, numeric::Scheme& scheme) const {
    std::vector<float> floors(weight.matrix.rows);
    float highest_floor = 0;
    for (const WeightReader& reader : weight.readers) {
      const numeric::Levels* input = activations_->input_levels(*reader.node);
      if (input == nullptr) continue;
      // An x86 CPU without VNNI adds pairs of products in 16 bits. Codes of inputs that are mostly near 128 would
      // overflow those, unless the weights keep to 7 bits.
      if (input->zero_point > 32 && activations_->is_unsigned())
        std::tie(scheme.lowest, scheme.highest) = std::pair(-64, 64);
      const std::vector<float> own = activations_->scale_floors(*reader.node, floors.size());
      highest_floor = std::max(highest_floor, numeric::largest_magnitude(own));
      if (own.size() == floors.size()) std::ranges::transform(floors, own, floors.begin(), std::ranges::max);
    }
    if (form != WeightForm::one_scale) return floors;
    weight.matrix.read([&](const numeric::MatrixView& rows) {
      highest_floor = std::max(highest_floor, finite_magnitude(weight, rows) / static_cast<float>(scheme.highest));
    });
    std::ranges::fill(floors, highest_floor);
    return floors;
  }

  void quantize(const Weight& weight, std::shared_ptr<const numeric::SecondMoments> moments,
                std::vector<float> importance, WeightStore& store) {
    const WeightForm form = form_of(weight);
    numeric::Scheme scheme = scheme_of(weight, form);
    const std::vector<float> floors = activations_ ? suit_integer_layers(weight, form, scheme) : std::vector<float>();
    if (moments != factorized_) feedback_ = moments ? std::optional(numeric::ErrorFeedback(*moments)) : std::nullopt;
    importance = normalized(moments ? moments->diagonal() : std::move(importance));
    factorized_ = std::move(moments);

    numeric::QuantizedMatrix matrix;
    matrix.codes.reserve(weight.matrix.rows * weight.matrix.columns);
    weight.matrix.read([&](const numeric::MatrixView& rows) {
      finite_magnitude(weight, rows);
      numeric::quantize_rows(rows, scheme, {importance, feedback_ ? &*feedback_ : nullptr, floors}, matrix);
    });
    for (const WeightReader& reader : weight.readers) {
      if (activations_) activations_->quantize_bias(*reader.node, matrix.scales);
    }
    has_slow_products_ |= form == WeightForm::dequantized && weight.is_read_by(Kind::product);
    store.replace(weight, form, scheme, std::move(matrix));
  }

  void add_notes() const {
    std::vector<std::string> left;
    walk_graphs(editor_.graph(), [&](const Graph& graph) {
      for (const Value* value : graph.initializers()) {
        const bool is_large = is_floating(value->type.dtype) && value->initializer()->byte_count() >= 1 << 20;
        if (is_large && !value->name.ends_with(".scale")) left.push_back(value->name);
      }
    });
    if (!left.empty()) editor_.report.note(fmt::format("These large constants stay floats: {}.", some_of(left)));
    if (has_slow_products_ && !target_.is_named) {
      editor_.report.note(
          "ONNX Runtime turns these weights back into floats for each run. With --target onnxruntime it multiplies by "
          "the integers, which is faster.");
    }
    editor_.report.changes["quantized_weight"] += weights_.size();
  }

  const Editor& editor_;
  const edits::Quantize& edit_;
  const Target& target_ = editor_.context.target;
  std::vector<Weight> weights_;
  std::optional<ActivationQuantizer> activations_;
  Calibration calibration_;
  /// Those of the last weight, as the next often has the same input.
  std::shared_ptr<const numeric::SecondMoments> factorized_;
  std::optional<numeric::ErrorFeedback> feedback_;
  bool has_slow_products_ = false;
};

}  // namespace

void apply(const Editor& editor, const edits::Quantize& edit) {
  require_valid(edit, editor.options);
  require_matches(editor.model, edit.exceptions);
  editor.prune();
  editor.inline_functions([](const Node& node) { return has_trait(node, trait::sums_products) || node.is("Gather"); });
  Quantizer(editor, edit).run();
}

}  // namespace suture::editing
