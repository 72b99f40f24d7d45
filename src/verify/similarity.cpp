#include "verify/similarity.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/floats.hpp"
#include "support/fail.hpp"

namespace suture::verification {
namespace {

using Outcome = Verification::Outcome;

/// Without a floor from the user, only a model that is plainly broken fails.
constexpr double broken_error = 0.6;
constexpr double broken_agreement = 0.5;

std::string describe(const Similarity& each) {
  std::vector<std::string> parts;
  if (each.cosine) parts.push_back(fmt::format("cosine similarity {:.5f}", *each.cosine));
  if (each.relative_error) parts.push_back(fmt::format("relative error {:.2g}", *each.relative_error));
  if (each.top1) parts.push_back(fmt::format("top-1 agreement {:.1f}%", 100 * *each.top1));
  if (each.divergence) parts.push_back(fmt::format("divergence {:.2g}", *each.divergence));
  return fmt::format("\n  {}: {}", each.output, fmt::join(parts, ", "));
}

/// The first output, and the few others that are least alike.
std::string describe(std::vector<Similarity> outputs, const std::vector<LayerCost>& costs) {
  constexpr std::size_t shown = 4;
  std::ranges::stable_sort(outputs | std::views::drop(1), {}, [](const Similarity& each) {
    const double closeness = each.cosine.value_or(each.top1.value_or(1));
    return std::isnan(closeness) ? -HUGE_VAL : closeness;
  });
  std::string text;
  for (const Similarity& each : outputs | std::views::take(shown)) text += describe(each);
  if (outputs.size() > shown) text += fmt::format("\n  The other {} outputs are closer.", outputs.size() - shown);
  std::vector<std::string> layers;
  for (const auto& [node, error] : costs | std::views::take(5)) layers.push_back(fmt::format("{} {:.2g}", node, error));
  if (!layers.empty())
    text += fmt::format("\n  The layers that add the largest relative error: {}", fmt::join(layers, ", "));
  return text;
}

/// Which floor the output misses; empty if none. The comparisons are written so that NaN misses.
std::string missed_floor(const Similarity& each, const VerifyOptions& options) {
  if (each.cosine && std::isnan(*each.cosine)) return "has NaNs or infinities that the original has not";
  if (!options.has_floor() && (each.cosine ? each.relative_error > broken_error : each.top1 < broken_agreement))
    return "is far from the original's. To accept that, give a floor such as --min-cosine";
  if (each.cosine && options.min_cosine && *each.cosine < *options.min_cosine)
    return fmt::format("has a cosine similarity under {} (--min-cosine)", *options.min_cosine);
  if (each.top1 && *each.top1 < options.min_top1.value_or(0))
    return fmt::format("has a top-1 agreement under {} (--min-top1)", options.min_top1.value_or(0));
  if (each.divergence && options.max_divergence && !(*each.divergence <= *options.max_divergence))
    return fmt::format("has a divergence over {} (--max-divergence)", *options.max_divergence);
  return "";
}

}  // namespace

void SimilarityMeter::add(const OutputPair& output) {
  Sums& sums = sums_[output.position];
  sums.output = output.name;
  if (!output.got.has_numbers() || !output.expected.has_numbers()) {
    ++sums.choices.rows;
    if (output.got == output.expected) ++sums.choices.agreeing;
  } else if (!is_floating(output.expected.dtype())) {
    const Ints expected = output.expected.ints();
    for (std::size_t index = 0; const std::int64_t got : output.got.ints())
      sums.choices.agreeing += got == expected[index++] ? 1 : 0;
    sums.choices.rows += static_cast<double>(expected.size());
  } else {
    const Floats got(output.got);
    const Floats expected(output.expected);
    if (!sums.closeness) sums.closeness.emplace();
    sums.closeness->add(got.span(), expected.span());
    // Later outputs are mostly caches and features, among whose elements nothing is chosen.
    const Ints& shape = output.got.shape();
    if (output.position == 0 && !shape.empty() && shape.back() > 1)
      sums.choices.add(got.span(), expected.span(), shape.back());
  }
}

std::vector<Similarity> SimilarityMeter::results() const {
  std::vector<Similarity> all;
  for (const auto& [output, closeness, choices] : sums_ | std::views::values) {
    Similarity& each = all.emplace_back(Similarity{output});
    if (closeness) each.cosine = closeness->cosine();
    if (closeness) each.relative_error = closeness->relative_error();
    if (choices.rows > 0) each.top1 = choices.agreeing / choices.rows;
    if (choices.rows > 0 && closeness) each.divergence = std::max(choices.divergence / choices.rows, 0.0);
  }
  return all;
}

void require_valid_floors(const VerifyOptions& options) {
  const auto is_share = [](double number) { return number >= 0 && number <= 1; };
  if (!is_share(options.min_cosine.value_or(0)) || !is_share(options.min_top1.value_or(0)))
    fail(Status::usage, "--min-cosine and --min-top1 take a number from 0 to 1");
  if (!(options.max_divergence.value_or(0) >= 0)) fail(Status::usage, "--max-divergence takes a number of at least 0");
}

Verification judge_similarity(std::vector<Similarity> outputs, std::vector<LayerCost> costs,
                              const VerifyOptions& options, const std::string& compared) {
  const std::string figures = describe(outputs, costs);
  Verification result{.similarity = std::move(outputs), .layer_costs = std::move(costs)};
  const auto verdict = [&](Outcome outcome, const std::string& sentence) {
    result.outcome = outcome;
    result.summary = sentence + figures;
    return result;
  };
  for (const Similarity& each : result.similarity) {
    if (const std::string how = missed_floor(each, options); !how.empty())
      return verdict(Outcome::different,
                     fmt::format("The results differ: {}, the output {:?} {}.", compared, each.output, how));
  }
  const auto lacks = [&](const std::optional<double>& floor, std::optional<double> Similarity::* figure) {
    return floor &&
           std::ranges::none_of(result.similarity, [&](const Similarity& each) { return (each.*figure).has_value(); });
  };
  if (lacks(options.min_cosine, &Similarity::cosine) || lacks(options.min_top1, &Similarity::top1) ||
      lacks(options.max_divergence, &Similarity::divergence))
    return verdict(Outcome::not_verified,
                   "The model is not verified: no output has the figure that a floor is given for.");
  return verdict(Outcome::same, fmt::format("Verified: {}, the outputs are this close to the original's.", compared));
}

}  // namespace suture::verification
