// The command line, parsed. This header is all that the parser sees of the compiler.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tw::cli {

enum class Command : uint8_t { Compile, Run, Check, Bench, Explain, Info };

enum ExitStatus : uint8_t { Success = 0, Failure = 1, WrongUsage = 2 };

struct Options {
  Command command = Command::Run;
  std::string model;

  /// Empty unless they were given.
  std::string device, arch, precision;
  std::optional<std::string> disable, dumpFolder;
  /// Each entry of these four is NAME=VALUE as it was typed, or among `inputs` a .npz file.
  std::vector<std::string> dims, bindings, inputs, sizes;
  /// Tensors that replace the model's outputs.
  std::vector<std::string> outputs;
  /// The model is a decoder for a generator.
  bool generates = false;
  /// 0 for all.
  size_t threads = 0;
  /// Inputs that are not given are random if there is a seed, and missing if there is none.
  std::optional<uint64_t> seed;
  bool json = false;

  // compile, and for `output` also explain
  std::string emit = "twm";
  std::string output;
  std::optional<std::string> prefix;
  // run
  std::optional<std::string> outputFolder;
  // check
  std::optional<double> relativeTolerance, absoluteTolerance;
  // bench and explain
  double seconds = 1;
  std::optional<std::string> trace;
};

/// Runs the command, and reports any failure on standard error.
ExitStatus execute(const Options &options);

/// Says so without allocating, and ends the process.
[[noreturn]] void exitOutOfMemory();

} // namespace tw::cli
