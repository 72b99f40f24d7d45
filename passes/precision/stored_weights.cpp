#include "passes/precision/stored_weights.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "support/fail.hpp"

namespace suture::editing {
namespace {

using Kind = WeightReader::Kind;

constexpr const char* product_operator = "com.microsoft::MatMulNBits";
constexpr const char* lookup_operator = "com.microsoft::GatherBlockQuantized";

/// One weight, as it is put into its graph.
class StoredWeight {
 public:
  StoredWeight(const Editor& editor, WeightStore& store, const Weight& weight, const numeric::Scheme& scheme,
               numeric::QuantizedMatrix matrix)
      : editor_(editor), store_(store), weight_(weight), scheme_(scheme), matrix_(std::move(matrix)) {}

  void as_blocked_operators() {
    // The codes are unsigned there, with the middle one for 0.
    std::string codes = numeric::padded_rows(std::move(matrix_.codes), columns_, blocks_ * block_size_);
    codes = numeric::shifted_bytes(std::move(codes), 1 << (bits_ - 1));
    if (bits_ == 4) codes = numeric::packed_nibbles(std::move(codes));
    Value& data = add("quantized", store_.spilled(DType::uint8, {rows_, blocks_, block_size_ * bits_ / 8}, codes));
    Value& scales = add("scale", this->scales({rows_, blocks_}, false));
    for (const auto& [node, kind] : weight_.readers) {
      Node& blocked = kind == Kind::product ? product(*node, data, scales) : lookup(*node, data, scales);
      blocked.set_attribute("bits", bits_);
      blocked.set_attribute("block_size", block_size_);
      const bool has_bias = node->is("Gemm") && node->input(2) != nullptr;
      take_over(*node, has_bias ? insert_node(editor_, *node, "Add", {&blocked.output(), node->input(2)}) : blocked);
    }
  }

  /// Looks the codes up before they are scaled, since a runtime would dequantize the whole table for each run.
  void as_lookups() {
    Value& data = add("quantized", integers(std::move(matrix_.codes), {rows_, columns_}, false));
    Value& scales = add("scale", this->scales({rows_, 1}, false));
    for (const WeightReader& reader : weight_.readers) {
      Node& node = *reader.node;
      Value& codes = editor_.cast(insert_node(editor_, node, "Gather", {&data, node.input(1)}).output(), dtype_, node);
      Value& factors = insert_node(editor_, node, "Gather", {&scales, node.input(1)}).output();
      take_over(node, insert_node(editor_, node, "Mul", {&codes, &factors}));
    }
  }

  /// With `is_kept_apart`, a Reshape stands between the DequantizeLinear and its readers.
  void as_dequantized(bool is_kept_apart) {
    const bool is_transposed = weight_.matrix.is_transposed;
    const Ints& own = weight_.matrix.tensor.shape();
    const bool keeps_axes = blocks_ == 1 && rows_ == (is_transposed ? own.back() : own.front());
    const auto oriented = [&](std::int64_t width) { return is_transposed ? Ints{width, rows_} : Ints{rows_, width}; };
    const auto stored = [&](Ints shape) {
      if (is_kept_apart) shape.insert(shape.begin(), 1);
      return shape;
    };
    const Ints shape = stored(keeps_axes ? own : oriented(columns_));
    const Ints scale_shape = blocks_ == 1 ? Ints{rows_} : stored(oriented(blocks_));
    Node& position = first_reader();
    Node& node = insert_node(editor_, position, "DequantizeLinear",
                             {&add("quantized", integers(std::move(matrix_.codes), shape, is_transposed)),
                              &add("scale", scales(scale_shape, is_transposed)),
                              &add("zero_point", integers(matrix_.zero_points, scale_shape, is_transposed))});
    const bool is_last_axis = is_transposed == (blocks_ == 1);
    node.set_attribute("axis", is_last_axis ? std::ssize(shape) - 1 : std::int64_t{is_kept_apart ? 1 : 0});
    if (blocks_ > 1) node.set_attribute("block_size", block_size_);
    put_in_place(shape == own ? node.output() : reshaped(node.output(), own, position), position);
  }

  /// With one scale for all, which the rows must have.
  void as_one_scale() {
    Node& position = first_reader();
    Value& codes = add("quantized",
                       integers(std::move(matrix_.codes), weight_.matrix.tensor.shape(), weight_.matrix.is_transposed));
    Value& scale = add("scale", Tensor::from_reals(dtype_, {}, {matrix_.scales.front()}));
    Value& zero = add("zero_point", Tensor::from_ints(DType::int8, {}, {0}));
    put_in_place(insert_node(editor_, position, "DequantizeLinear", {&codes, &scale, &zero}).output(), position);
  }

 private:
  Value& add(std::string_view part, Tensor tensor) const {
    return graph_.add_initializer(fmt::format("{}.{}", name_, part), std::move(tensor));
  }

  Tensor integers(std::string bytes, Ints shape, bool transposes) const {
    if (transposes) bytes = numeric::transposed_bytes(bytes, bytes.size() / rows_);
    if (bits_ == 4) bytes = numeric::packed_nibbles(std::move(bytes));
    const DType dtype = bits_ == 8 ? DType::int8 : scheme_.has_zero_point ? DType::uint4 : DType::int4;
    return store_.spilled(dtype, std::move(shape), bytes);
  }

  Tensor scales(Ints shape, bool transposes) const {
    const std::string bytes(reinterpret_cast<const char*>(matrix_.scales.data()),
                            matrix_.scales.size() * sizeof(float));
    const Tensor table = Tensor::from_bytes(DType::float32, {rows_, blocks_}, bytes).cast(dtype_);
    return store_.spilled(dtype_, std::move(shape), (transposes ? table.transposed({1, 0}) : table).bytes());
  }

  Value& reshaped(Value& value, const Ints& shape, Node& position) const {
    Value& sizes = add("shape", Tensor::from_ints(DType::int64, {std::ssize(shape)}, shape));
    return insert_node(editor_, position, "Reshape", {&value, &sizes}).output();
  }

  Node& first_reader() const {
    Node* first = &graph_.exit();
    for (const Weight::Copy& copy : weight_.copies) {
      for (const Use& use : copy.value->uses()) {
        Node* reader = ancestor_in(graph_, *use.user);
        if (reader != nullptr && !reader->is_exit() && (first->is_exit() || reader->precedes(*first))) first = reader;
      }
    }
    return *first;
  }

  void put_in_place(Value& dequantized, Node& position) const {
    for (const auto& [value, is_transposed] : weight_.copies) {
      const bool is_flipped = is_transposed != weight_.matrix.is_transposed;
      Value* replacement = &dequantized;
      if (is_flipped) {
        Node& transpose = insert_node(editor_, position, "Transpose", {&dequantized});
        transpose.set_attribute("perm", Ints{1, 0});
        replacement = &transpose.output();
      }
      // ONNX Runtime cannot load a Transpose of quantized channels that leaves its permutation to the default.
      for (const Use& use : value->uses()) {
        if (use.user->is("Transpose") && weight_.matrix.tensor.shape().size() == 2 && !use.user->attribute("perm"))
          use.user->set_attribute("perm", Ints{1, 0});
      }
      if (replacement->name.empty()) replacement->name = value->name;
      value->replace_uses_with(*replacement);
    }
  }

  Node& product(Node& layer, Value& data, Value& scales) const {
    Node& node = layer.graph().insert_before(layer, open_signature(product_operator), {layer.input(0), &data, &scales});
    node.set_attribute("K", columns_);
    node.set_attribute("N", rows_);
    // This lets the kernel round each block of its input to 8 bits, without which it is slower than one for floats.
    node.set_attribute("accuracy_level", std::int64_t{4});
    return node;
  }

  Node& lookup(Node& gather, Value& data, Value& scales) const {
    Value& table = reshaped(data, {rows_, columns_ * bits_ / 8}, gather);
    Node& node =
        gather.graph().insert_before(gather, open_signature(lookup_operator), {&table, gather.input(1), &scales});
    node.set_attribute("gather_axis", std::int64_t{0});
    node.set_attribute("quantize_axis", std::int64_t{1});
    return node;
  }

  static void take_over(Node& old, Node& replacement) {
    replacement.name = old.name;
    replacement.origin = old.origin;
    replacement.output().name = old.output().name;
    replacement.output().type = old.output().type;
    old.output().replace_uses_with(replacement.output());
    old.graph().erase(old);
  }

  const Editor& editor_;
  WeightStore& store_;
  const Weight& weight_;
  const numeric::Scheme& scheme_;
  numeric::QuantizedMatrix matrix_;
  Graph& graph_ = weight_.value().graph();
  std::string name_ = weight_.value().name;
  DType dtype_ = weight_.matrix.tensor.dtype();
  std::int64_t bits_ = scheme_.highest < 16 ? 4 : 8;
  std::int64_t rows_ = static_cast<std::int64_t>(weight_.matrix.rows);
  std::int64_t columns_ = static_cast<std::int64_t>(weight_.matrix.columns);
  std::int64_t block_size_ = static_cast<std::int64_t>(scheme_.block_size);
  std::int64_t blocks_ = (columns_ + block_size_ - 1) / block_size_;
};

}  // namespace

bool fits_blocked_operators(const Weight& weight, std::size_t block_size, const Target& target) {
  const auto fits = [&](const WeightReader& reader) {
    if (reader.kind == Kind::lookup)
      return target.has_operator(lookup_operator) && weight.matrix.columns % block_size == 0;
    return reader.kind == Kind::product && target.has_operator(product_operator) &&
           reader.node->attribute_or("alpha", 1.0) == 1 && reader.node->attribute_or("beta", 1.0) == 1;
  };
  return block_size > 0 && weight.matrix.tensor.dtype() != DType::bfloat16 && std::ranges::all_of(weight.readers, fits);
}

bool needs_symmetric_levels(const Target& target) {
  Graph graph;
  Value& codes = graph.add_input("codes", Type::tensor(DType::uint8));
  Value& scale = graph.add_input("scale", Type::tensor(DType::float32));
  const int opset = std::clamp(13, target.min_opset, target.max_opset);
  Node& node = graph.append(*onnx_signature("DequantizeLinear", opset), {&codes, &scale});
  node.output().type = scale.type;
  return !target.accepts(node, bindings_of(node));
}

WeightStore::WeightStore(const Editor& editor)
    : editor_(editor), out_(folder_.file("weights"), std::ios::binary), in_(File::open(folder_.file("weights"))) {}

void WeightStore::replace(const Weight& weight, WeightForm form, const numeric::Scheme& scheme,
                          numeric::QuantizedMatrix matrix) {
  StoredWeight stored(editor_, *this, weight, scheme, std::move(matrix));
  const bool is_table = std::ranges::all_of(weight.readers, [](const auto& each) { return each.kind == Kind::lookup; });
  if (form == WeightForm::blocked_operators) return stored.as_blocked_operators();
  if (form == WeightForm::one_scale) return stored.as_one_scale();
  if (is_table && scheme.highest > 15 && scheme.block_size >= weight.matrix.columns) return stored.as_lookups();
  // ONNX Runtime would merge the DequantizeLinear into a MatMulNBits that rounds the layer's input to 8 bits too.
  const Target& target = editor_.context.target;
  const bool may_be_merged = !target.is_named || target.runtime.starts_with("onnxruntime") || target.id == "onnx";
  stored.as_dequantized(form == WeightForm::dequantized && may_be_merged && weight.is_read_by(Kind::product));
}

Tensor WeightStore::spilled(DType dtype, Ints shape, const std::string& bytes) {
  if (!out_.write(bytes.data(), std::ssize(bytes)).flush())
    fail(Status::file, "cannot write {}: {}. Set TMPDIR to another folder.", in_->path(), std::strerror(errno));
  const std::uint64_t offset = std::exchange(size_, size_ + bytes.size());
  return Tensor::deferred(dtype, std::move(shape), [file = in_, offset, length = bytes.size()] {
    std::string read(length, 0);
    file->read(offset, std::as_writable_bytes(std::span(read)));
    return read;
  });
}

Node& insert_node(const Editor& editor, Node& position, std::string_view op, std::vector<Value*> inputs) {
  return position.graph().insert_before(position, *onnx_signature(op, editor.opset()), std::move(inputs));
}

}  // namespace suture::editing
