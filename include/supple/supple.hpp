#pragma once

#include <supple/context.hpp>
#include <supple/error.hpp>
#include <supple/half.hpp>
#include <supple/model.hpp>
#include <supple/objects.hpp>
#include <supple/operator.hpp>
#include <supple/operator_list.hpp>
#include <supple/tensor.hpp>
#include <supple/tensor_files.hpp>
