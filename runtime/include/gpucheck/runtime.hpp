// The whole runtime.
#pragma once

#include "gpucheck/blas.hpp"
#include "gpucheck/buffer.hpp"
#include "gpucheck/copy.hpp"
#include "gpucheck/gpucheck.h"
#include "gpucheck/graph.hpp"
#include "gpucheck/launch.hpp"
#include "gpucheck/pinned.hpp"
#include "gpucheck/profile_range.hpp"
