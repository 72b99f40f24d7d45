#pragma once

namespace suture::editing {

/// Whether a number is too large for float16, and its size matters: it is neither infinite nor the fill of a mask.
bool overflows_float16(double number);

}  // namespace suture::editing
