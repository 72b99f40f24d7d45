#include "ir/ops/traits.hpp"

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>

#include "ir/graph.hpp"

namespace suture {
namespace trait {
namespace {

struct Row {
  std::string_view op;
  Traits traits = 0;
  int meaning_changed_in = 0;
};

constexpr Traits unary = elementwise | keeps_shape;
constexpr Traits n_ary = elementwise | broadcasts;

/// An operator without a row has no traits.
constexpr auto table = std::to_array<Row>({
    {"Abs", unary},
    {"Acos", unary},
    {"Acosh", unary},
    {"Add", n_ary | arithmetic | commutative | ignores_sign},
    {"AffineGrid", batch_first | takes_shape},
    {"And", n_ary | commutative},
    {"ArgMax", selects | finds_positions},
    {"ArgMin", selects | finds_positions},
    {"Asin", unary},
    {"Asinh", unary},
    {"Atan", unary},
    {"Atanh", unary},
    {"Attention", batch_first},
    {"AveragePool", batch_first},
    {"BatchNormalization", keeps_shape},
    {"Bernoulli", unary | random},
    {"BitCast", sets_dtype},
    {"BitShift", n_ary},
    {"BitwiseAnd", n_ary | commutative},
    {"BitwiseNot", unary},
    {"BitwiseOr", n_ary | commutative},
    {"BitwiseXor", n_ary | commutative},
    {"Cast", unary | sets_dtype},
    {"CastLike", unary | sets_dtype},
    {"Ceil", unary},
    {"Celu", unary},
    {"Clip", unary | selects | picks_from_any},
    {"Col2Im", batch_first},
    {"Compress", moves_data | data_dependent_size | along_axis},
    {"Concat", picks_from_any},
    {"Constant", sets_dtype},
    {"ConstantOfShape", repeats | selects | takes_shape},
    {"Conv", sums_products | linear_layer | batch_first},
    {"ConvInteger", quantized | batch_first},
    {"ConvTranspose", sums_products | linear_layer | batch_first},
    {"Cos", unary},
    {"Cosh", unary},
    {"CumProd", keeps_shape},
    {"CumSum", keeps_shape | ignores_sign},
    {"DFT", {}, 20},
    {"DeformConv", batch_first},
    {"DepthToSpace", moves_data | batch_first},
    {"DequantizeLinear", keeps_shape | quantized},
    {"Det", on_matrices},
    {"Div", n_ary | arithmetic},
    {"Dropout", unary},
    {"DynamicQuantizeLinear", quantized},
    {"Einsum", ignores_sign},
    {"Elu", unary},
    {"Equal", n_ary | commutative | selects | ignores_sign},
    {"Erf", unary},
    {"Exp", unary},
    {"Expand", moves_data | repeats | takes_shape},
    {"EyeLike", keeps_shape | selects | on_matrices | ignores_sign},
    {"Flatten", moves_data | reshapes},
    {"Floor", unary},
    {"GRU", recurrent},
    {"Gather", moves_data},
    {"GatherElements", moves_data | along_axis},
    {"GatherND", moves_data},
    {"Gelu", unary},
    {"Gemm", sums_products | linear_layer},
    {"GlobalAveragePool", batch_first},
    {"GlobalLpPool", batch_first},
    {"GlobalMaxPool", selects | batch_first},
    {"Greater", n_ary | selects},
    {"GreaterOrEqual", n_ary | selects},
    {"GridSample", batch_first, 20},
    {"GroupNormalization", keeps_shape | batch_first, 21},
    {"HardSigmoid", unary},
    {"HardSwish", unary},
    {"Hardmax", keeps_shape | softmax, 13},
    {"Identity", unary | moves_data},
    {"InstanceNormalization", keeps_shape | batch_first},
    {"IsInf", unary},
    {"IsNaN", unary},
    {"LRN", keeps_shape | batch_first},
    {"LSTM", recurrent},
    {"LayerNormalization", keeps_shape | from_axis},
    {"LeakyRelu", unary},
    {"Less", n_ary | selects},
    {"LessOrEqual", n_ary | selects},
    {"Log", unary},
    {"LogSoftmax", keeps_shape | softmax, 13},
    {"LpNormalization", keeps_shape | along_axis},
    {"LpPool", batch_first},
    {"MatMul", sums_products},
    {"MatMulInteger", quantized},
    {"Max", n_ary | commutative | selects | picks_from_any},
    {"MaxPool", selects | batch_first},
    {"MaxRoiPool", indexes_batch},
    {"MaxUnpool", selects | batch_first | indexes_batch},
    {"Mean", n_ary | commutative},
    {"MeanVarianceNormalization", keeps_shape},
    {"Min", n_ary | commutative | selects | picks_from_any},
    {"Mish", unary},
    {"Mod", n_ary},
    {"Mul", n_ary | arithmetic | commutative | ignores_sign},
    {"Multinomial", random},
    {"Neg", unary | ignores_sign},
    {"NonMaxSuppression", data_dependent_size | indexes_batch},
    {"NonZero", selects | finds_positions | data_dependent_size | indexes_batch | ignores_sign},
    {"Not", unary},
    {"OneHot", selects | ignores_sign},
    {"Or", n_ary | commutative},
    {"PRelu", unary | broadcasts},
    {"Pad", selects},
    {"Pow", n_ary | arithmetic},
    {"QLinearConv", quantized | batch_first},
    {"QLinearMatMul", quantized},
    {"QuantizeLinear", keeps_shape | quantized},
    {"RMSNormalization", keeps_shape | from_axis},
    {"RNN", recurrent},
    {"RandomNormal", random},
    {"RandomNormalLike", keeps_shape | random},
    {"RandomUniform", random},
    {"RandomUniformLike", keeps_shape | random},
    {"Reciprocal", unary},
    {"ReduceL1", reduction},
    {"ReduceL2", reduction},
    {"ReduceLogSum", reduction},
    {"ReduceLogSumExp", reduction | keeps_single_element},
    {"ReduceMax", reduction | keeps_single_element | selects | picks_from_first},
    {"ReduceMean", reduction | keeps_single_element},
    {"ReduceMin", reduction | keeps_single_element | selects | picks_from_first},
    {"ReduceProd", reduction | keeps_single_element | ignores_sign},
    {"ReduceSum", reduction | keeps_single_element | ignores_sign},
    {"ReduceSumSquare", reduction | ignores_sign},
    {"Relu", unary},
    {"Reshape", moves_data | reshapes | takes_shape},
    {"Resize", takes_shape, 11},
    {"ReverseSequence", keeps_shape | moves_data},
    {"RoiAlign", indexes_batch, 16},
    {"RotaryEmbedding", keeps_shape | batch_first},
    {"Round", unary},
    {"STFT", batch_first},
    {"Scatter", keeps_shape | along_axis},
    {"ScatterElements", keeps_shape | along_axis},
    {"ScatterND", keeps_shape},
    {"Selu", unary},
    {"Shape", reads_shape},
    {"Shrink", unary},
    {"Sigmoid", unary},
    {"Sign", unary},
    {"Sin", unary},
    {"Sinh", unary},
    {"Size", reads_shape},
    {"Slice", moves_data},
    {"Softmax", keeps_shape | softmax, 13},
    {"Softplus", unary},
    {"Softsign", unary},
    {"SpaceToDepth", moves_data | batch_first},
    {"Split", moves_data},
    {"Sqrt", unary},
    {"Squeeze", moves_data | reshapes},
    {"StringConcat", n_ary},
    {"Sub", n_ary | arithmetic | ignores_sign},
    {"Sum", n_ary | commutative},
    {"Swish", unary},
    {"Tan", unary},
    {"Tanh", unary},
    {"TensorScatter", keeps_shape | along_axis},
    {"ThresholdedRelu", unary},
    {"Tile", moves_data | repeats | takes_shape},
    {"TopK", selects | picks_from_first | along_axis},
    {"Transpose", moves_data},
    {"Trilu", keeps_shape | selects | on_matrices | ignores_sign},
    {"Unique", selects | data_dependent_size | indexes_batch},
    {"Unsqueeze", moves_data | reshapes},
    {"Where", n_ary | selects | picks_from_any | ignores_sign},
    {"Xor", n_ary | commutative},
    {"aten::add", commutative},
    {"aten::mul", commutative},
});

Row row_of(std::string_view op) {
  static const auto index = [] {
    boost::unordered_flat_map<std::string_view, Row> rows;
    for (const Row& row : table) rows.emplace(row.op, row);
    return rows;
  }();
  const auto found = index.find(op);
  return found == index.end() ? Row{} : found->second;
}

}  // namespace
}  // namespace trait

bool has_trait(std::string_view op, Traits traits) { return (trait::row_of(op).traits & traits) != 0; }
bool has_trait(const Node& node, Traits traits) { return has_trait(node.signature().name, traits); }

std::vector<std::string_view> operators_with(Traits traits) {
  return trait::table | ranges::views::transform(&trait::Row::op) |
         ranges::views::filter([&](std::string_view op) { return has_trait(op, traits); }) | ranges::to_vector;
}

int meaning_changed_in(std::string_view op) { return trait::row_of(op).meaning_changed_in; }

}  // namespace suture
