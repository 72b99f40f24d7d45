#pragma once

#include "pipeline/pass.hpp"
#include "rewrite/builder/shaping.hpp"
#include "rewrite/built_in.hpp"
#include "tools/precompiled/core.hpp"
