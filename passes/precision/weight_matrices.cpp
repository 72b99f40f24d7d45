#include "passes/precision/weight_matrices.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "ir/floats.hpp"
#include "ir/ops/traits.hpp"
#include "ir/search.hpp"

namespace suture::editing {
namespace {

using Kind = WeightReader::Kind;
using Visit = std::function<void(const numeric::MatrixView&)>;

std::size_t rows_at_a_time(const WeightMatrix& matrix) {
  constexpr std::size_t elements = 1 << 20;
  return (1 + (elements / matrix.columns / numeric::lane_count)) * numeric::lane_count;
}

/// Reads parts of a tensor. One that lies in a file is neither read whole nor mapped, so that memory stays small.
class PartReader {
 public:
  explicit PartReader(const WeightMatrix& matrix)
      : matrix_(matrix), range_(matrix.tensor.file_range()), data_(range_ ? nullptr : matrix.tensor.data()) {}

  void read(std::size_t first, std::size_t count, const Visit& visit) const {
    const std::size_t columns = matrix_.columns;
    const bool is_one_run = !matrix_.is_transposed || count == matrix_.rows;
    std::string bytes(count * columns * element_size(), 0);
    if (is_one_run) copy(first * columns, bytes);
    for (std::size_t column = 0, run = count * element_size(); !is_one_run && column < columns; ++column)
      copy((column * matrix_.rows) + first, std::span(bytes).subspan(column * run, run));
    const DType dtype = matrix_.tensor.dtype();
    const Ints shape{static_cast<std::int64_t>(count * columns)};
    const Floats floats =
        dtype == DType::float32 ? Floats(std::move(bytes)) : Floats(Tensor::from_bytes(dtype, shape, std::move(bytes)));
    const float* data = floats.span().data();
    visit(matrix_.is_transposed ? numeric::MatrixView{data, columns, count}.transposed()
                                : numeric::MatrixView{data, count, columns});
  }

 private:
  std::size_t element_size() const { return bit_width(matrix_.tensor.dtype()) / 8; }

  void copy(std::size_t element, std::span<char> into) const {
    if (range_) return range_->file->read(range_->offset + (element * element_size()), std::as_writable_bytes(into));
    std::copy_n(data_.get() + (element * element_size()), into.size(), into.begin());
  }

  const WeightMatrix& matrix_;
  std::optional<FileRange> range_;
  std::shared_ptr<const char> data_;
};

bool are_equal(const WeightMatrix& a, const WeightMatrix& b) {
  if (a.is_transposed == b.is_transposed && a.tensor.is_tied_to(b.tensor)) return true;
  const PartReader first(a);
  const PartReader second(b);
  bool is_equal = true;
  for (std::size_t row = 0; row < a.rows && is_equal; row += rows_at_a_time(a)) {
    const std::size_t count = std::min(rows_at_a_time(a), a.rows - row);
    first.read(row, count, [&](const numeric::MatrixView& x) {
      second.read(row, count, [&](const numeric::MatrixView& y) { is_equal = numeric::are_equal(x, y); });
    });
  }
  return is_equal;
}

/// The first and the last element, which a transposed copy has in the same places.
std::string corners_of(const Tensor& tensor) {
  const std::size_t size = bit_width(tensor.dtype()) / 8;
  const std::shared_ptr<const char> data = tensor.data();
  return std::string(data.get(), size) + std::string(data.get() + tensor.byte_count() - size, size);
}

/// Whether rows of a table are factors, as the sines and cosines of a rotary embedding are. Those must stay exact.
bool gives_factors(Node& lookup) {
  const auto passes_on = [](const Node& node) {
    return has_trait(node, trait::moves_data) || node.is("Concat") || node.is("Cast");
  };
  const auto multiplies = [](const Use& use) {
    const Node& user = *use.user;
    if (user.is("Mul")) return user.input(1 - use.index)->constant() == nullptr;
    return use.index > 0 && user.signature().op_type == "RotaryEmbedding";
  };
  return std::ranges::any_of(downstream(lookup, passes_on),
                             [&](const Node* node) { return std::ranges::any_of(node->output().uses(), multiplies); });
}

/// How a node sees a constant.
struct Role {
  Kind kind;
  bool is_transposed = false;
  /// Whether a row is all but the first axis. Otherwise the last axis is split from the others.
  bool splits_first_axis = false;
};

std::optional<Role> role_of(const Use& use, std::size_t rank) {
  Node& node = *use.user;
  if (node.is("MatMul")) return Role{use.index == 1 && rank == 2 ? Kind::product : Kind::other, use.index == 1};
  if (node.is("Gather") && use.index == 0 && rank == 2 && node.attribute_or<std::int64_t>("axis", 0) % 2 == 0)
    return gives_factors(node) ? std::nullopt : std::optional(Role{Kind::lookup});
  if (has_trait(node, trait::recurrent) && (use.index == 1 || use.index == 2)) return Role{Kind::other};
  if (use.index != 1) return std::nullopt;
  if (node.is("Gemm") || node.is("com.microsoft::FusedMatMul") || node.is("com.microsoft::Attention")) {
    const bool is_plain = node.is("Gemm") && node.attribute_or<std::int64_t>("transA", 0) == 0;
    return Role{is_plain ? Kind::product : Kind::other, node.attribute_or<std::int64_t>("transB", 0) == 0};
  }
  if (!has_trait(node, trait::linear_layer)) return std::nullopt;
  return Role{node.is("Conv") ? Kind::convolution : Kind::other, false, true};
}

bool swaps_two_axes(const Node& node, std::size_t rank) {
  return node.is("Transpose") && rank == 2 && node.attribute_or<Ints>("perm", {1, 0}) == Ints{1, 0};
}

std::optional<Weight> as_weight(Value& value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->shape().size() < 2 || tensor->element_count() == 0) return std::nullopt;
  if (tensor->dtype() != DType::float32 && !is_half(tensor->dtype())) return std::nullopt;
  const Ints& shape = tensor->shape();
  std::vector<std::pair<Node*, std::optional<Role>>> roles;
  for (const Use& use : value.uses()) {
    if (!swaps_two_axes(*use.user, shape.size())) {
      roles.emplace_back(use.user, role_of(use, shape.size()));
      continue;
    }
    for (const Use& further : use.user->output().uses()) {
      std::optional<Role>& role = roles.emplace_back(further.user, role_of(further, shape.size())).second;
      if (role) role->is_transposed = !role->is_transposed;
    }
  }
  const auto leading = std::ranges::find_if(roles, [](const auto& each) { return each.second.has_value(); });
  if (leading == roles.end()) return std::nullopt;
  const Role chosen = *leading->second;
  const auto count = static_cast<std::size_t>(tensor->element_count());
  const std::size_t rows = chosen.splits_first_axis ? shape.front()
                           : chosen.is_transposed   ? shape.back()
                                                    : count / shape.back();
  Weight weight{{*tensor, chosen.is_transposed, rows, count / rows}, {{&value, chosen.is_transposed}}};
  for (const auto& [node, role] : roles)
    weight.readers.push_back({node, role && role->is_transposed == chosen.is_transposed ? role->kind : Kind::other});
  return weight;
}

/// Adds the weights that `graph` itself holds.
void add_weights(const Graph& graph, std::vector<Weight>& weights) {
  std::vector<Value*> constants = graph.initializers();
  for (const Node& node : graph) {
    if (node.is("Constant")) constants.push_back(&node.output());
  }
  std::map<std::tuple<DType, std::size_t, std::size_t, std::string>, std::vector<std::size_t>> alike;
  for (Value* constant : constants) {
    std::optional<Weight> weight = as_weight(*constant);
    if (!weight) continue;
    const WeightMatrix& matrix = weight->matrix;
    std::vector<std::size_t>& candidates =
        alike[{matrix.tensor.dtype(), matrix.rows, matrix.columns, corners_of(matrix.tensor)}];
    const auto tied = std::ranges::find_if(candidates, [&](std::size_t index) {
      const WeightMatrix& other = weights[index].matrix;
      return other.tensor.shape().size() == 2 && matrix.tensor.shape().size() == 2 && are_equal(other, matrix);
    });
    if (tied == candidates.end()) {
      candidates.push_back(weights.size());
      weights.push_back(*std::move(weight));
    } else {
      weights[*tied].copies.push_back(weight->copies.front());
      std::ranges::copy(weight->readers, std::back_inserter(weights[*tied].readers));
    }
  }
}

}  // namespace

void WeightMatrix::read(const Visit& visit) const {
  const PartReader reader(*this);
  const std::size_t step = rows_at_a_time(*this);
  for (std::size_t first = 0; first < rows; first += step) reader.read(first, std::min(step, rows - first), visit);
}

bool Weight::is_read_by(Kind kind) const { return std::ranges::count(readers, kind, &WeightReader::kind) > 0; }

std::vector<Weight> find_weights(Graph& graph) {
  std::vector<Weight> weights;
  walk_graphs(graph, [&](const Graph& each) { add_weights(each, weights); });
  return weights;
}

}  // namespace suture::editing
