#include "verify/samples.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "formats/containers/npz.hpp"
#include "ir/elements.hpp"
#include "support/fail.hpp"

namespace suture::verification {
namespace {

constexpr double max_elements = 1 << 28;

/// An ONNX file holds a size such as `2*batch` as a name.
Dim as_expression(Dim dim) {
  const std::optional<Dim> parsed = dim.is_symbol() && dim.is_named() ? Dim::parse(format_as(dim)) : std::nullopt;
  return parsed.value_or(dim);
}

/// Each row keeps a first part of itself, as the mask of a padded batch does.
Ints padding_mask(const Ints& shape, std::size_t count, std::mt19937_64& random) {
  const auto width = static_cast<std::size_t>(shape.back());
  Ints mask(count, 0);
  for (std::size_t start = 0; start < count; start += width) {
    std::fill_n(mask.begin() + static_cast<std::ptrdiff_t>(start), width - (random() % ((width + 1) / 2)), 1);
  }
  return mask;
}

}  // namespace

Sampler::Sampler(std::vector<Port> ports, int seed) : ports_(std::move(ports)), random_(seed) {
  for (Port& port : ports_) {
    for (std::size_t axis = 0; port.type.shape && axis < port.type.shape->size(); ++axis) {
      Dim& dim = (*port.type.shape)[axis];
      dim = as_expression(dim);
      for (const Dim symbol : dim.symbols()) {
        if (std::ranges::count(symbols_, symbol) > 0) continue;
        symbols_.push_back(symbol);
        labels_.push_back(symbol.is_named() ? format_as(symbol) : fmt::format("axis {} of {}", axis, port.name));
      }
    }
  }
}

std::string Sampler::unsupported_input() const {
  for (const auto& [name, type] : ports_) {
    if (!type.is_ranked() || !elements::convertible(type.dtype))
      return fmt::format("values for the input {}: {} cannot be made up", name, type);
  }
  return "";
}

std::vector<Recipe> Sampler::starting_recipes(const ExampleSizes& examples) const {
  const auto is_leading = [&](Dim symbol) {
    return std::ranges::any_of(
        ports_, [&](const Port& port) { return port.type.shape->size() > 1 && port.type.shape->front() == symbol; });
  };
  std::vector<Recipe> recipes;
  // Sizes that all differ show swapped axes. Many models need some to be equal, and images to be large.
  for (const std::int64_t common : {0, 4, 16, 64, 224}) {
    Ints sizes;
    for (const Dim symbol : symbols_) {
      const std::int64_t guess = common == 0 ? 3 + std::ssize(sizes) : common > 4 && is_leading(symbol) ? 2 : common;
      sizes.push_back(examples.contains(symbol) ? examples.at(symbol) : guess);
    }
    if (std::ranges::count(recipes, sizes, &Recipe::sizes) > 0) continue;
    // The later ones help where an index is out of range, or a number outside a function's domain.
    for (const Distribution& each : {Distribution(), {-2, 2, 3}, {0.05, 1, 2}, {0.05, 1, 1}})
      recipes.push_back({sizes, each});
  }
  return recipes;
}

std::optional<Tensors> Sampler::draw(const Recipe& recipe) {
  const auto size_of = [&](Dim symbol) {
    return Dim(recipe.sizes.at(std::ranges::find(symbols_, symbol) - symbols_.begin()));
  };
  Tensors inputs;
  for (const Port& port : ports_) {
    Ints shape;
    double count = 1;
    for (const Dim dim : *port.type.shape) {
      count *= static_cast<double>(shape.emplace_back(dim.substitute(size_of).constant().value_or(-1)));
      if (shape.back() < 0 || count > max_elements) return std::nullopt;
    }
    inputs.push_back({port.name, draw(port, shape, recipe.distribution)});
  }
  return inputs;
}

Tensor Sampler::draw(const Port& port, const Ints& shape, const Distribution& distribution) {
  const DType dtype = port.type.dtype;
  const auto count = static_cast<std::size_t>(*element_count(Shape(shape.begin(), shape.end())).constant());
  if (is_mask(port.name) && shape.size() == 2 && dtype != DType::boolean) {
    return Tensor::from_ints(dtype, shape, padding_mask(shape, count, random_));
  }
  if (is_floating(dtype)) {
    Reals values(count);
    for (double& value : values) value = uniform(distribution.low, distribution.high, random_);
    return Tensor::from_reals(dtype, shape, values);
  }
  const std::int64_t limit = dtype == DType::boolean ? 2 : distribution.integer_limit;
  // A lone integer is mostly a count or a step, and 0 would leave the model nothing to do.
  std::int64_t lowest = count == 1 && limit > 2 ? 2 : 0;
  if (distribution.is_signed && count > 1 && dtype != DType::boolean && !is_unsigned(dtype)) lowest = 1 - limit;
  Ints values(count);
  for (std::int64_t& value : values) value = lowest + static_cast<std::int64_t>(random_() % (limit - lowest));
  return Tensor::from_ints(dtype, shape, values);
}

Tensors Sampler::read(const std::string& path) const {
  const std::shared_ptr<const File> file = File::open(path);
  if (!Zip::begins(*file)) fail(Status::file, "{} is no .npz file. Save the inputs with numpy.savez.", path);
  const Zip npz(file);
  Tensors inputs;
  for (const auto& [name, type] : ports_) {
    const std::string by_position = fmt::format("in{}", inputs.size());
    std::optional<Tensor> tensor = read_npz_array(npz, name);
    if (!tensor) tensor = read_npz_array(npz, by_position);
    if (!tensor)
      fail(Status::usage, "{} has no array for the input {}. Save one under that name, or as {}.", path, name,
           by_position);
    if (is_complex(tensor->dtype()) && !is_complex(type.dtype)) tensor = tensor->as_real();
    if (is_floating(tensor->dtype()) && is_floating(type.dtype)) tensor = tensor->cast(type.dtype);
    if (contradicts(tensor->type(), type)) {
      fail(Status::usage, "{} gives the input {} as {}, but the model takes {}", path, name, tensor->type(), type);
    }
    inputs.push_back({name, *std::move(tensor)});
  }
  return inputs;
}

bool is_mask(std::string_view name) { return name.find("mask") != std::string_view::npos; }

double uniform(double low, double high, std::mt19937_64& random) {
  return std::lerp(low, high, std::ldexp(static_cast<double>(random() >> 11), -53));
}

std::string describe(const Tensors& inputs) {
  std::vector<std::string> parts;
  parts.reserve(inputs.size());
  for (const auto& [name, tensor] : inputs) parts.push_back(fmt::format("{}: {}", name, tensor.type()));
  return parts.empty() ? "no inputs" : fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace suture::verification
