#pragma once

#include "cuda/matrix/product.hpp"

namespace supple::cuda {

/// By cuBLASLt, or by cuDNN if there are windows. None unless that can do all of the work, epilogue included.
std::optional<Challenge> challenge_for(Factors factors, const math::Tape& epilogue, Device& device);

}  // namespace supple::cuda
