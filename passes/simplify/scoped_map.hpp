#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

namespace suture::simplification {

/// What has been seen on the way through a graph. What a subgraph adds is forgotten on leaving it.
template <class Key, class Mapped, class Hash = std::hash<Key>, class Equal = std::equal_to<Key>>
class ScopedMap {
 public:
  /// Returns the value that the key was first added with.
  Mapped add(const Key& key, Mapped mapped) {
    const auto [entry, is_new] = entries_.try_emplace(key, mapped);
    if (is_new) added_.push_back(key);
    return entry->second;
  }

  const Mapped* find(const Key& key) const {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  std::size_t mark() const { return added_.size(); }
  void forget_since(std::size_t mark) {
    for (; added_.size() > mark; added_.pop_back()) entries_.erase(added_.back());
  }

 private:
  boost::unordered_flat_map<Key, Mapped, Hash, Equal> entries_;
  std::vector<Key> added_;
};

inline std::size_t mixed(std::size_t seed, std::size_t value) {
  return (seed ^ value ^ (seed >> 29U)) * 0x9E3779B97F4A7C15ULL;
}

}  // namespace suture::simplification
