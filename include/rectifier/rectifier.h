#pragma once

// The whole public API. Each function is one job. It throws InputError if the call or its input is
// wrong, Stopped if its observer asked for that, and Error on any other failure.

#include "rectifier/bench.h"
#include "rectifier/data.h"
#include "rectifier/devices.h"
#include "rectifier/error.h"
#include "rectifier/evaluate.h"
#include "rectifier/exchange.h"
#include "rectifier/model.h"
#include "rectifier/names.h"
#include "rectifier/network.h"
#include "rectifier/observer.h"
#include "rectifier/predict.h"
#include "rectifier/ranks.h"
#include "rectifier/reproduce.h"
#include "rectifier/search.h"
#include "rectifier/train.h"
