#pragma once

// The graph API: models in memory, to walk, edit, rewrite and run. docs/reference/cpp.md describes it.

#include "suture/graph/errors.hpp"
#include "suture/graph/handles.hpp"
#include "suture/graph/model.hpp"
#include "suture/graph/rules.hpp"
#include "suture/graph/session.hpp"
#include "suture/graph/tensor.hpp"
