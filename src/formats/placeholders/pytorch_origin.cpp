#include "formats/placeholders/pytorch_origin.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace suture {

bool is_pytorch_source(std::string_view path) {
  std::string slashed = fmt::format("/{}", path);
  std::ranges::replace(slashed, '\\', '/');
  constexpr auto marks =
      std::to_array<std::string_view>({"-packages/torch/", "/torch/nn/", "/torch/_", "/torch/jit/", "/torch/fx/",
                                       "/<eval_with_key>", "/code/__torch__", "/suture/_export/"});
  return std::ranges::any_of(marks, [&](std::string_view mark) { return slashed.find(mark) != std::string::npos; });
}

std::string source_line(std::string_view path, std::string_view line) {
  return fmt::format("{}:{}", path.substr(path.find_last_of("/\\") + 1), line);
}

std::string node_name_in_module(std::string_view module_path) {
  std::string name = module_path.empty() ? "" : fmt::format("/{}", module_path);
  std::ranges::replace(name, '.', '/');
  return name;
}

}  // namespace suture
