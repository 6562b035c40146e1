// The `tenweld` program's command line and help. CLI11 is slow to compile, so only this file has
// it.

#include "tools/cli/Main.h"

#include "ir/support/Suggestion.h"
#include "runtime/support/LargeStack.h"
#include "tenweld/runtime.h"
#include "tools/cli/Options.h"

#include "llvm/ADT/StringExtras.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <iostream>

namespace tw::cli {
namespace {

constexpr const char *overview =
    R"(MODEL is an ONNX file, a compiled .twm file, or IR text in a .mlir file.
Exit status: 0 for success, 1 for a refused model or input or a failed check, 2 for wrong usage.

Examples:
  tenweld run model.onnx --input x=x.npy --output-dir out
  tenweld check model.onnx
  tenweld bench model.onnx --size batch=1 --size seq=128
  tenweld explain model.onnx -o report.html
  tenweld compile model.onnx -o model.twm
  tenweld info)";

constexpr const char *compileExamples =
    R"(A .twm file runs without the compiler. An object file holds the same, for linking into a program.
Graph and kernel text is a model too, for any command.
The kinds ptx, spirv and opencl-c imply their device, and no kind needs its driver.

Examples:
  tenweld compile model.onnx --arch x86-64-all -o model.twm
  tenweld compile model.onnx --arch x86-64-v3,x86-64-v4+vnni+bf16 -o model.twm
  tenweld compile model.onnx --arch aarch64 --emit object -o model.o
  tenweld compile model.onnx --emit kernels -o kernels.mlir
  tenweld compile model.onnx --dim batch=1 --arch x86-64-v4 --emit asm -o -
  tenweld compile model.onnx --emit ptx --arch sm_90 -o model.ptx)";

constexpr const char *runExamples =
    R"(With no --input, the inputs are random: floats normal, integers 0 or 1.

Examples:
  tenweld run model.onnx --input ids=ids.npy --input mask=mask.npy --output-dir out
  tenweld run model.onnx --input inputs.npz --json
  tenweld run model.onnx --input 'x=[[1, 2], [3, nan]]'
  tenweld run model.onnx --seed 1 --size batch=2)";

constexpr const char *checkExamples =
    R"(A float agrees if it is within ATOL + RTOL * |expected|. NaN, the infinities and integers must
match exactly. Inputs that are not given are random: floats normal, integers 0 or 1.
If a result differs, the first pass and the first kernel that depart are named.
A .twm file is checked for damage, weights included, and is then run once.

Examples:
  tenweld check model.onnx
  tenweld check model.onnx --device cuda
  tenweld check model.onnx --input ids=ids.npy --rtol 1e-3
  tenweld check model.onnx --disable winograd,fuse --dump-ir dump)";

constexpr const char *benchExamples =
    R"(Inputs that are not given are random: floats normal, integers 0 or 1.

Examples:
  tenweld bench model.onnx --size batch=1 --size seq=128 --threads 2
  tenweld bench model.twm --json --trace trace.json)";

constexpr const char *explainExamples =
    R"(Prints each kernel with its source nodes, its schedule, the memory traffic that it saves, and why
it was not fused with the next. Bytes and times are for the sizes of the inputs.
The page adds the graph before and after fusion, measured times, the memory plan and the code.

Examples:
  tenweld explain model.onnx
  tenweld explain model.onnx --size batch=1 --size seq=128 -o report.html)";

constexpr const char *infoExamples = R"(Examples:
  tenweld info
  tenweld info model.twm
  tenweld info --json)";

/// CLI11 would take "-1" for a large unsigned number, and "nan" for one in any range.
CLI::Validator atLeast(int lowest) {
  auto validate = [lowest](const std::string &text) {
    double value = std::strtod(text.c_str(), nullptr);
    return std::isfinite(value) && value >= lowest
               ? ""
               : "expected a number of at least " + std::to_string(lowest) + ", not " + text;
  };
  return {validate, ""};
}

CLI::Validator wholeNumber() {
  auto validate = [](const std::string &text) {
    return llvm::all_of(text, llvm::isDigit) ? "" : "expected a whole number, not " + text;
  };
  return {validate, ""};
}

CLI::Validator oneOf(const std::vector<llvm::StringRef> &choices) {
  auto validate = [choices](const std::string &text) {
    return llvm::is_contained(choices, text)
               ? ""
               : "unknown kind \"" + text + "\"; choose " + listChoices(text, choices);
  };
  return {validate, ""};
}

/// An entry is NAME=VALUE or, if there is a `wholeFile` extension, a file that has it.
void addList(CLI::App &app, const char *name, std::vector<std::string> &list, const char *form,
             const char *help, const char *wholeFile = nullptr) {
  auto validate = [form, wholeFile](const std::string &text) {
    llvm::StringRef entry = text;
    return !entry.split('=').second.empty() || (wholeFile && entry.ends_with_insensitive(wholeFile))
               ? ""
               : "expected " + std::string(form) + ", not '" + text + "'";
  };
  app.add_option(name, list, help)->type_name(form)->allow_extra_args(false)->check(validate);
}

CLI::App &addCommand(CLI::App &program, Options &options, Command command, const char *name,
                     const char *summary, const char *examples) {
  CLI::App &app = *program.add_subcommand(name, summary);
  app.footer(examples)->callback([&options, command] { options.command = command; });
  app.add_option("MODEL", options.model, "An .onnx, .twm or .mlir file")->required()->type_name("");
  addList(app, "--dim", options.dims, "NAME=N", "Fix a named dimension at compile time");
  addList(app, "--bind", options.bindings, "NAME=FILE.npy", "Fix an input at compile time");
  app.add_option("--outputs", options.outputs, "Compile only what these tensors need")
      ->type_name("NAMES")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--device", options.device, "cpu (the default), cuda[:N], opencl[:N] or auto")
      ->type_name("DEVICE");
  app.add_option("--arch", options.arch,
                 "x86-64-v2, -v3 or -v4, or aarch64, with features such as x86-64-v4+vnni+bf16; "
                 "sm_80 or later for CUDA; or native (the default)")
      ->type_name("ARCH");
  app.add_option("--precision", options.precision,
                 "Of products' operands: f32 (the default), tf32, bf16, f16, int8 or int4")
      ->type_name("TYPE");
  app.add_option("--disable", options.disable,
                 "Optimisations to turn off, such as fuse,tile or all")
      ->type_name("NAMES")
      ->delimiter(',')
      ->join();
  app.add_option("--dump-ir", options.dumpFolder, "Write the IR after each pass into this folder")
      ->type_name("DIR");
  app.add_flag("--json", options.json, "Print JSON, and any other text on standard error");
  return app;
}

void addRunOptions(CLI::App &app, Options &options, const char *seedHelp) {
  addList(app, "--input", options.inputs, "NAME=VALUE",
          "A .npy or .npz file, or a literal such as [[1, 2], [3, 4]]. A .npz file alone gives all "
          "of its arrays",
          ".npz");
  addList(app, "--size", options.sizes, "NAME=N",
          "A dimension of the random inputs; the model stays symbolic");
  app.add_option("--seed", options.seed, seedHelp)->type_name("N")->check(wholeNumber());
  app.add_option("--threads", options.threads, "The most threads to use (default: all)")
      ->type_name("N")
      ->check(atLeast(1))
      ->check(wholeNumber());
}

void addCommands(CLI::App &program, Options &options) {
  constexpr const char *seedHelp = "The seed of the random inputs (default: 0)";

  CLI::App &compile =
      addCommand(program, options, Command::Compile, "compile",
                 "Write a compiled model, or a stage of it, to a file", compileExamples);
  std::vector<llvm::StringRef> kinds{"twm", "object", "graph", "kernels", "llvm",
                                     "asm", "ptx",    "spirv", "opencl-c"};
  compile.add_option("--emit", options.emit, llvm::join(kinds, ", ") + " (default: twm)")
      ->type_name("KIND")
      ->check(oneOf(kinds));
  compile.add_flag("--generate", options.generates,
                   "Make a decoder give its next token, for a generator");
  compile.add_option("-o,--output", options.output, "The file to write, or - for standard output")
      ->required()
      ->type_name("OUT");
  compile
      .add_option("--prefix", options.prefix,
                  "What an object's symbols start with (default: from OUT)")
      ->type_name("NAME");

  CLI::App &run = addCommand(program, options, Command::Run, "run", "Run a model", runExamples);
  addRunOptions(
      run, options,
      "The seed of random operators, and of random values for the inputs that are not given");
  run.add_option("--output-dir", options.outputFolder,
                 "Write each output to DIR/NAME.npy instead of printing it")
      ->type_name("DIR");

  CLI::App &check = addCommand(
      program, options, Command::Check, "check",
      "List what blocks a model, or compare its results with the interpreter's", checkExamples);
  addRunOptions(check, options, seedHelp);
  check.add_option("--rtol", options.relativeTolerance, "Default: 1e-4 for f32, 1e-10 for f64")
      ->type_name("RTOL")
      ->check(atLeast(0));
  check.add_option("--atol", options.absoluteTolerance, "Default: RTOL * the mean of |expected|")
      ->type_name("ATOL")
      ->check(atLeast(0));

  CLI::App &bench = addCommand(program, options, Command::Bench, "bench",
                               "Time a model and each of its kernels", benchExamples);
  addRunOptions(bench, options, seedHelp);
  bench.add_option("--seconds", options.seconds, "How long to measure the latency (default: 1)")
      ->type_name("S")
      ->check(atLeast(0));
  bench.add_option("--trace", options.trace, "Also write the launches as a trace for Perfetto")
      ->type_name("FILE");

  CLI::App &explain = addCommand(program, options, Command::Explain, "explain",
                                 "Show what was fused, what was not, and why", explainExamples);
  addRunOptions(explain, options, seedHelp);
  CLI::Option *page =
      explain.add_option("-o,--output", options.output, "Time the model, and write a page")
          ->type_name("FILE.html");
  explain.add_option("--seconds", options.seconds, "How long to measure the latency (default: 1)")
      ->type_name("S")
      ->check(atLeast(0))
      ->needs(page);
  explain.get_option("--json")->excludes(page);

  CLI::App &info =
      *program.add_subcommand("info", "Describe the CPU and the GPUs, and say why any is missing");
  info.footer(infoExamples)->callback([&options] { options.command = Command::Info; });
  info.add_option("MODEL", options.model, "A .twm file: list its code, and what runs here")
      ->type_name("");
  info.add_flag("--json", options.json, "Print JSON");
}

/// For the first word that is neither a command nor an option, if there is one.
std::optional<std::string> describeUnknownWord(const CLI::App &program) {
  std::vector<std::string> unknown = program.remaining(/*recurse=*/true);
  if (unknown.empty())
    return std::nullopt;
  llvm::StringRef word = llvm::StringRef(unknown.front()).split('=').first;
  std::vector<CLI::App *> chosen = program.get_subcommands();
  const CLI::App &app = chosen.empty() ? program : *chosen.front();
  bool isOption = word.starts_with("-");
  if (!isOption && !chosen.empty())
    return "the argument \"" + unknown.front() + "\" was not expected";

  std::vector<std::string> names;
  if (isOption)
    for (const CLI::Option *option : app.get_options())
      names.push_back(option->get_name());
  else
    for (const CLI::App *command : program.get_subcommands(nullptr))
      names.push_back(command->get_name());
  if (isOption && llvm::is_contained(names, word))
    return "the option \"" + word.str() + "\" belongs after the command";
  return (isOption ? "unknown option \"" : "unknown command \"") + word.str() + '"' +
         suggestionFor(word, std::vector<llvm::StringRef>(names.begin(), names.end()));
}

int runProgram(int argc, char **argv) {
  Options options;
  CLI::App program("Compiles tensor graphs into fused kernels, and runs them.", "tenweld");
  program.failure_message([](const CLI::App *app, const CLI::Error &error) {
    return "error: " + describeUnknownWord(*app).value_or(error.what()) +
           "\nRun with --help for the usage.\n";
  });
  program.footer(overview)->require_subcommand(0, 1);
  program.set_version_flag("--version", std::string("tenweld ") + tw_version());
  addCommands(program, options);
  // CLI11 takes the words last first. `help run` is `run --help`.
  std::vector<std::string> words(std::reverse_iterator(argv + argc),
                                 std::reverse_iterator(argv + std::min(argc, 1)));
  if (!words.empty() && words.back() == "help") {
    words.pop_back();
    words.insert(words.begin(), "--help");
  }
  try {
    program.parse(words);
  } catch (const CLI::ParseError &error) {
    if (std::optional<std::string> mistake = describeUnknownWord(program);
        mistake && program.get_subcommands().empty()) {
      program.exit(CLI::ExtrasError(*mistake, CLI::ExitCodes::ExtrasError));
      return WrongUsage;
    }
    if (program.exit(error) != 0)
      return WrongUsage;
    if (!std::cout.flush())
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    return Success;
  }
  if (program.get_subcommands().empty()) {
    std::cerr << program.help();
    return WrongUsage;
  }
  // Beside inputs that are given, one that `run` lacks is more likely forgotten.
  if (options.command != Command::Run || options.inputs.empty() || !options.sizes.empty())
    options.seed = options.seed.value_or(0);
  return execute(options);
}

} // namespace
} // namespace tw::cli

static int runAndCatch(int argc, char **argv) {
  try {
    return tw::cli::runProgram(argc, argv);
  } catch (const std::bad_alloc &) {
    tw::cli::exitOutOfMemory();
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return tw::cli::Failure;
  }
}

int tenweldMain(int argc, char **argv) {
  int status = tw::cli::Failure;
  // `ulimit -s` may leave the main thread too little stack to compile on.
  if (tw::rt::Failure failure = tw::rt::withLargeStack([&] {
        status = runAndCatch(argc, argv);
        return nullptr;
      }))
    std::cerr << "error: " << failure->message << '\n';
  return status;
}
