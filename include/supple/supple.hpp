#pragma once

#include <supple/context.hpp>
#include <supple/error.hpp>
#include <supple/model.hpp>
#include <supple/tensor.hpp>
