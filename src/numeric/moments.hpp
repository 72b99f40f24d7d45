#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "numeric/lanes.hpp"

namespace suture::numeric {

/// The sum of `x xᵀ` over the vectors `x` that a layer was given. With it, an error `e` in a row of the weight changes
/// the layer's outputs by `eᵀ H e` in all.
class SecondMoments {
 public:
  explicit SecondMoments(std::size_t size);

  /// Adds each row of `vectors`.
  void add(const MatrixView& vectors);
  std::size_t size() const { return size_; }
  float at(std::size_t row, std::size_t column) const;
  std::vector<float> diagonal() const;

 private:
  std::size_t size_;
  /// The upper triangle, in strips of 64 columns.
  std::vector<std::vector<Lanes>> strips_;
};

/// How the columns of a weight that are not yet rounded make up for the errors of those that are, as in GPTQ.
struct ErrorFeedback {
  explicit ErrorFeedback(const SecondMoments& moments);

  /// The columns in the order in which to round them: those with the largest inputs first.
  std::vector<std::size_t> order;
  /// For each step, the share that it takes over of the error of each earlier step.
  std::vector<std::vector<float>> shares;
};

/// The geometry of a convolution. Each list has one number for each spatial axis.
struct Windows {
  std::size_t channels;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> kernel;
  std::vector<std::int64_t> dilations;
};

/// Up to `count` of the vectors that a convolution multiplies its weight by, from random places of a batch of images.
std::vector<float> sample_windows(std::span<const float> images, const Windows& windows, std::size_t count,
                                  std::mt19937_64& random);

}  // namespace suture::numeric
