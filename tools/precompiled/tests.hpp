#pragma once

#include "tests/support/passes.hpp"
#include "tools/precompiled/core.hpp"
