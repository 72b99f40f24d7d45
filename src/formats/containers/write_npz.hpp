#pragma once

#include "formats/exchange/exchange.hpp"

namespace suture {

/// Writes what `numpy.load` reads. A floating dtype that NumPy lacks becomes float32; any other that it lacks is an
/// Error.
void write_npz(const std::vector<exchange::NamedTensor>& arrays, const std::string& path);

}  // namespace suture
