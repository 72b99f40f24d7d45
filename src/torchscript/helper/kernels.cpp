#include "torchscript/helper/kernels.hpp"

#include <algorithm>
#include <limits>

#include "support/fail.hpp"
#include "torchscript/helper/fitting.hpp"

namespace suture::libtorch {
namespace {

/// libtorch does not check this as it loads a file.
void require_inside_storage(const Memory& memory, std::uint64_t width) {
  if (std::ranges::count(memory.shape, 0) > 0) return;
  auto last = static_cast<long double>(memory.offset);
  bool is_negative = memory.offset < 0;
  for (std::size_t axis = 0; axis < memory.shape.size(); ++axis) {
    is_negative |= memory.shape[axis] < 0 || memory.strides[axis] < 0;
    last += static_cast<long double>(memory.shape[axis] - 1) * memory.strides[axis];
  }
  if (is_negative || (last + 1) * width > memory.storage_length)
    fail(Status::file, "it is damaged: a tensor lies outside its storage. Fetch or save it again.");
}

}  // namespace

const std::vector<Overload>& Kernels::overloads(const std::string& name) {
  if (!overloads_.contains(name)) overloads_[name] = torch_.overloads(name);
  return overloads_[name];
}

bool Kernels::has(const Node& node) {
  const Signature& signature = node.signature();
  const bool is_namespace = !signature.domain.empty() && signature.domain.find_first_of(".:") == std::string::npos;
  return is_namespace && !overloads(signature.name).empty();
}

Objects Kernels::call_best(const std::vector<const Overload*>& candidates, const Arguments& arguments) {
  const Overload* best = nullptr;
  Objects stack;
  int fewest = std::numeric_limits<int>::max();
  for (const Overload* candidate : candidates) {
    Fitting fitting(*this);
    std::optional<Objects> fitted = fitting.fit_all(arguments, *candidate);
    if (!fitted || fitting.conversions() >= fewest) continue;
    best = candidate;
    stack = *std::move(fitted);
    fewest = fitting.conversions();
  }
  if (best == nullptr)
    fail(Status::model, "libtorch has no kernel for it{}", candidates.empty() ? "" : " that takes these arguments");
  return best->call(stack);
}

Objects Kernels::call(const Node& node, Arguments arguments) {
  // An older PyTorch may not have the last parameters yet.
  while (!arguments.empty() && !arguments.back()) arguments.pop_back();
  const Signature& signature = node.signature();
  const bool is_python = signature.domain == "python";
  const bool is_resolved = signature.family == Signature::Family::torch;
  std::vector<const Overload*> candidates;
  for (const std::string& name : is_python ? std::vector{"aten::" + signature.op_type, "prim::" + signature.op_type}
                                           : std::vector{signature.name}) {
    for (const Overload& overload : overloads(name)) {
      // TorchScript's power of two ints is a float, unlike Python's.
      if (is_python && name == "aten::pow" && overload.name == "int") continue;
      if (is_resolved ? overload.name == signature.overload
                      : overload.result_count.value_or(node.outputs().size()) == node.outputs().size())
        candidates.push_back(&overload);
    }
  }
  return call_best(candidates, arguments);
}

Object Kernels::call(const std::string& name, const std::string& overload, const Arguments& arguments) {
  std::vector<const Overload*> candidates;
  for (const Overload& candidate : overloads(name)) {
    if (candidate.name == overload) candidates.push_back(&candidate);
  }
  const Objects results = call_best(candidates, arguments);
  return results.empty() ? Object() : results.front();
}

Tensor Kernels::view(const Object& tensor) {
  if (is(Handle::Kind::quantized, tensor)) return view(call("aten::dequantize", "self", {tensor}));
  if (is(Handle::Kind::sparse, tensor)) return view(call("aten::to_dense", "", {tensor}));
  Memory memory = torch_.memory(handle_of(tensor));
  const DType dtype = dtype_of(memory);
  const std::uint64_t width = bit_width(dtype) / 8;
  require_inside_storage(memory, width);

  Object dense = tensor;
  if (memory.is_lazy) dense = call("aten::resolve_neg", "", {call("aten::resolve_conj", "", {dense})});
  dense = call("aten::contiguous", "", {dense});
  memory = torch_.memory(handle_of(dense));
  std::uint64_t length = width;
  for (const std::int64_t size : memory.shape) length *= size;
  if (length == 0) return Tensor::from_bytes(dtype, memory.shape, "");
  return Tensor::deferred(dtype, memory.shape, [kept = dense, first = memory.storage + memory.offset * width, length] {
    return std::string(first, length);
  });
}

Tensor Kernels::from_torch(const Object& object) {
  if (!is_tensor(object)) return number_as_tensor(object);
  const Tensor viewed = view(object);
  return Tensor::from_bytes(viewed.dtype(), viewed.shape(), viewed.bytes());
}

Object Kernels::to_torch(const Tensor& tensor) {
  const std::optional<std::int64_t> type = torch_scalar_type(tensor.dtype());
  if (!type) fail(Status::model, "PyTorch has no {} tensors", tensor.dtype());
  const Handle shape = torch_.container(Handle::Kind::list, Objects(tensor.shape().begin(), tensor.shape().end()));
  Object result = call("aten::empty", "memory_format", {shape, *type});
  std::ranges::copy(tensor.bytes(), torch_.memory(handle_of(result)).storage);
  return result;
}

Object Kernels::as_python(const Tensor& tensor) {
  const Objects numbers = numbers_in(tensor);
  auto next = numbers.begin();
  const std::function<Object(std::size_t)> from_axis = [&](std::size_t axis) -> Object {
    if (axis == tensor.shape().size()) return *next++;
    Objects items;
    while (std::ssize(items) < tensor.shape()[axis]) items.push_back(from_axis(axis + 1));
    return torch_.container(Handle::Kind::list, items);
  };
  return from_axis(0);
}

}  // namespace suture::libtorch
