#pragma once

#include <optional>
#include <string>

#include "formats/containers/zip.hpp"
#include "ir/tensor.hpp"

namespace suture {

/// What `numpy.save` wrote. `place` is for the message, which it throws unless the array holds numbers or bools.
Tensor read_npy(std::string_view bytes, std::string_view place);

bool has_npz_array(const Zip& npz, const std::string& name);
/// The array `name` of what `numpy.savez` wrote, if there is one. Throws unless it holds numbers or bools.
std::optional<Tensor> read_npz_array(const Zip& npz, const std::string& name);

}  // namespace suture
