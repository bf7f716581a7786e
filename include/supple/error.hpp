#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace supple {

/// The base of all that Supple throws. A model stays usable after any of them.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The file is not a valid ONNX model.
class ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid, but needs something that Supple lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// An input or an option does not fit the model.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A run could not finish: sizes that disagree, an index out of range, too little memory, a cancellation.
class RunError : public Error {
 public:
  using Error::Error;
};

/// A run passed its timeout.
class DeadlineError : public Error {
 public:
  using Error::Error;
};

/// The device is missing or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace supple
#pragma GCC visibility pop
