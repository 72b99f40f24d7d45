#pragma once

#include <functional>
#include <string>

#include "ir/graph.hpp"

namespace suture {

/// The attempt on which a rule got furthest.
struct Miss {
  /// What stopped it, from the earliest hurdle to the last.
  enum class Hurdle : std::uint8_t { none, pattern, outside_reader, clause, replacement, other_rule, driver };

  Hurdle hurdle = Hurdle::none;
  /// How much of that hurdle was behind it.
  std::size_t progress = 0;
  std::string place;
  std::string reason;
};

/// Keeps the nearest miss of the rule that is being tried.
class Explainer {
 public:
  /// For lowering, whose calls have no nodes.
  Explainer() = default;
  explicit Explainer(std::function<std::string(const Node&)> place_of) : place_of_(std::move(place_of)) {}

  /// Misses go to `nearest` from now on, or nowhere if it is null.
  void turn_to(Miss* nearest) { nearest_ = nearest; }
  std::string place_of(const Node& node) const { return place_of_(node); }

  /// `reason` is called only if no earlier miss came as near. In a graph, an operator that is only being built has no
  /// node, and is no miss.
  template <class Reason>
  void consider(Miss::Hurdle hurdle, std::size_t progress, const Node* node, Reason reason) {
    if (nearest_ == nullptr || (node == nullptr && place_of_) ||
        std::pair(hurdle, progress) <= std::pair(nearest_->hurdle, nearest_->progress))
      return;
    *nearest_ = {hurdle, progress, place_of_ ? place_of_(*node) : "", reason()};
  }

 private:
  std::function<std::string(const Node&)> place_of_;
  Miss* nearest_ = nullptr;
};

}  // namespace suture
