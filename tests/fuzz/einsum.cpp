// An einsum equation, as `fix` infers, lowers and decomposes it. `22:ij,jk` is an Einsum of two operands of rank 2, and
// `aten22:ij,jk` is PyTorch's.

#include <fmt/ranges.h>

#include "commands/command.hpp"
#include "ir/clone.hpp"
#include "ir/text_reader.hpp"
#include "scratch.hpp"
#include "target.hpp"

namespace suture::fuzz {
namespace {

Model model_with(std::string_view kind, std::string_view equation) {
  constexpr std::size_t most_operands = 4;
  const bool is_pytorch = kind.starts_with("aten");
  std::vector<std::string> names;
  std::vector<std::string> inputs;
  for (const unsigned char rank : kind.substr(is_pytorch ? 4 : 0, most_operands)) {
    names.push_back(fmt::format("x{}", names.size()));
    inputs.push_back(fmt::format("{}: float32[{}]", names.back(), fmt::join(Ints(rank % 8, 2), ",")));
  }
  const std::string operands = fmt::to_string(fmt::join(names, ", "));
  const std::string nodes =
      is_pytorch ? fmt::format(R"(e = prim::Constant(value="")  xs = prim::ListConstruct({})  y = aten::einsum(e, xs))",
                               operands)
                 : fmt::format(R"(y = Einsum({}, equation=""))", operands);
  Model model = read_text(fmt::format("graph({}) {{ {}  return y }}", fmt::join(inputs, ", "), nodes));
  (*model.graph->begin()).set_attribute(is_pytorch ? "value" : "equation", std::string(equation));
  return model;
}

Command fix_without_einsum() {
  FixOptions options;
  options.target = scratch_file("input.target", R"(version 1; extends "onnx"; remove Einsum;)");
  return fix_command(options);
}

}  // namespace

void try_input(std::string_view input) {
  static Command fix = fix_without_einsum();
  const std::size_t colon = input.find(':');
  const Model original = model_with(input.substr(0, colon), input.substr(colon + 1));
  Model draft = clone(original);
  Report report;
  fix.run_in_memory(original, draft, report);
}

}  // namespace suture::fuzz
