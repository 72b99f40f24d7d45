#include "ir/ops/attribute_values.hpp"

#include <algorithm>

namespace suture {
namespace {

struct Row {
  std::string_view attribute;
  /// Empty for every operator that has the attribute.
  std::vector<std::string_view> operators;
  AttributeValues values;
};

const std::vector<Row> rows{
    {"approximate", {"Gelu"}, {{"none", "tanh"}}},
    // Runtimes read an empty string as NOTSET.
    {"auto_pad", {}, {{"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""}}},
    {"blocksize", {}, {.min = 1}},
    {"case_change_action", {}, {{"LOWER", "UPPER", "NONE"}}},
    {"coordinate_transformation_mode",
     {"Resize"},
     {{"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"}}},
    {"coordinate_transformation_mode", {"RoiAlign"}, {{"half_pixel", "output_half_pixel"}}},
    {"direction", {"BitShift"}, {{"LEFT", "RIGHT"}}},
    {"direction", {"GRU", "LSTM", "RNN"}, {{"forward", "reverse", "bidirectional"}}},
    {"fmod", {"Mod"}, {.min = 0, .max = 1}},
    {"group", {}, {.min = 1}},
    {"keep_aspect_ratio_policy", {}, {{"stretch", "not_larger", "not_smaller"}}},
    {"layout", {"GRU", "LSTM", "RNN"}, {.min = 0, .max = 1}},
    {"mode", {"DepthToSpace"}, {{"DCR", "CRD"}}},
    {"mode", {"GridSample"}, {{"linear", "nearest", "cubic", "bilinear", "bicubic"}}},
    {"mode", {"Pad"}, {{"constant", "reflect", "edge", "wrap"}}},
    {"mode", {"Resize"}, {{"nearest", "linear", "cubic"}}},
    {"mode", {"RoiAlign"}, {{"avg", "max"}}},
    {"mode", {"TensorScatter"}, {{"linear", "circular"}}},
    {"mode", {"TfIdfVectorizer"}, {{"TF", "IDF", "TFIDF"}}},
    {"mode", {"Upsample"}, {{"nearest", "linear", "bilinear"}}},
    {"nearest_mode", {}, {{"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}}},
    {"num_groups", {}, {.min = 1}},
    {"p", {"LpNormalization"}, {.min = 1, .max = 2}},
    {"padding_mode", {"GridSample"}, {{"zeros", "border", "reflection"}}},
    {"qk_matmul_output_mode", {}, {.min = 0, .max = 3}},
    {"reduction", {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}, {{"none", "sum", "mean"}}},
    {"reduction", {"ScatterElements", "ScatterND"}, {{"none", "add", "mul", "max", "min"}}},
    {"round_mode", {}, {{"up", "down", "nearest"}}},
    {"size", {"LRN"}, {.min = 1}},
};

}  // namespace

const AttributeValues* attribute_values(std::string_view op, std::string_view attribute) {
  const auto found = std::ranges::find_if(rows, [&](const Row& row) {
    return row.attribute == attribute && (row.operators.empty() || std::ranges::count(row.operators, op) > 0);
  });
  return found == rows.end() ? nullptr : &found->values;
}

bool axis_is_of_first_input(const Signature& signature) {
  // Flatten's and OneHot's lie between axes. Quantization and the broadcasting of old opsets may ignore theirs.
  return signature.name != "Flatten" && signature.name != "OneHot" && !signature.name.ends_with("izeLinear") &&
         signature.attribute("broadcast") == nullptr;
}

}  // namespace suture
