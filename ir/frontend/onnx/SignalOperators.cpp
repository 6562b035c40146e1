// Fourier transforms, and the windows and filter banks that go with them.

#include "ir/frontend/builder/Checks.h"
#include "ir/frontend/builder/Fourier.h"
#include "ir/frontend/onnx/Operator.h"

#include <cmath>
#include <numbers>

namespace tw::onnx {
namespace {

/// The first input, whose last axis holds a real number or the parts of a complex one.
Formula signalOf(const Call &call) {
  Value signal = call.input(0);
  TW_TRY(checkRankAtLeast(signal, 2, "the signal"));
  int64_t parts = TW_TRY(demandSize(shapeOf(signal).back()));
  if (parts != 1 && parts != 2)
    return invalid("needs a last axis of size 1 or 2, not {}", typeOf(signal).str());
  return call.operand(0).real();
}

Expected<Expr> demandPositive(const Call &call, size_t number, StringRef role) {
  Expr value = TW_TRY(demandInteger(call.graph, call.input(number), role));
  if (!call.graph.assume().atMost(1, value))
    return invalid("needs a positive {}, not {}", role, value.str());
  return call.graph.asSize(value);
}

/// The length of a one-sided spectrum. The rest of a real signal's spectrum mirrors it.
Expr oneSideOf(const Expr &length) { return floorDiv(length, 2) + 1; }

/// The real signal of which `spectrum` is one side. A frequency counts for its mirror image too,
/// unless it is its own.
Formula realSignal(GraphBuilder &graph, const Formula &spectrum, const Expr &length) {
  ArrayRef<Expr> shape = shapeOf(TW_TRY(spectrum));
  Expr count = min(shape[shape.size() - 2], oneSideOf(length));
  Formula frequency = positions(graph, count, 1);
  Formula used = spectrum.slice(-2, 0, count);
  return select((frequency == 0) | (2 * frequency == length), used, 2 * used)
      .then(fourierTransform, Fourier{length, length, 1, 1});
}

Expected<Value> importDft(const Call &call) {
  Formula signal = signalOf(call);
  TW_TRY(signal);
  int64_t given = call.integer("axis", call.node.opset < 20 ? 1 : -2);
  if (call.input(2))
    given = TW_TRY(demandSize(TW_TRY(demandInteger(call.graph, call.input(2), "the axis"))));
  int64_t axis = TW_TRY(checkAxis(given, call.rank()));
  if (axis == call.rank() - 1)
    return invalid("cannot transform axis {}, which holds the parts of a number", given);
  signal = signal.swapAxes(axis, -2);

  bool isInverse = call.flag("inverse");
  bool isOneSided = call.flag("onesided");
  const Expr &samples = call.shape()[axis];
  Expr length = isInverse && isOneSided ? 2 * (samples - 1) : samples;
  if (call.input(1))
    length = TW_TRY(demandPositive(call, 1, "dft_length"));
  Fourier form{length, isOneSided ? oneSideOf(length) : length, isInverse ? 1 : -1};
  Formula result = isInverse && isOneSided ? realSignal(call.graph, signal, length)
                                           : signal.then(fourierTransform, form);
  return (isInverse ? result / length : result).swapAxes(axis, -2).to(call.dtype());
}

/// `[batch, frames, length, parts]`. With a fixed step they are a view.
Formula framesOf(const Call &call, const Expr &length, const Expr &step) {
  Expr count = floorDiv(call.shape()[1] - length, step) + 1;
  std::optional<int64_t> stride = step.asConstant();
  if (!stride)
    return signalOf(call).take(
        positions(call.graph, count, 1) * step + positions(call.graph, length), 1);
  Value signal = TW_TRY(signalOf(call));
  Shape shape{call.shape()[0], count, shapeOf(signal).back(), length};
  return Formula(call.graph, call.graph.window(signal, 1, *stride, 1, shape)).swapAxes(2, 3);
}

Expected<Value> importStft(const Call &call) {
  // ONNX Runtime takes a real signal without its last axis too.
  if (call.rank() == 2) {
    SmallVector<Value> operands = call.inputs;
    operands.front() = TW_TRY(call.operand(0).insertAxes(2));
    return TW_TRY(call.as("STFT", call.node.opset, operands)).front();
  }
  TW_TRY(checkRank(call.input(0), 3, "the signal"));
  Value window = call.input(2);
  if (window)
    TW_TRY(checkRank(window, 1, "the window"));
  Expr step = TW_TRY(demandPositive(call, 1, "frame_step"));
  const Expr &samples = call.shape()[1];
  Expr length = window ? shapeOf(window).front() : samples;
  if (call.input(3))
    length = TW_TRY(demandPositive(call, 3, "frame_length"));
  if (!call.graph.assume().atMost(length, samples))
    return invalid("cannot take frames of {} from a signal of {}", length.str(), samples.str());

  Formula frames = framesOf(call, length, step);
  if (window)
    frames = frames * shaped(call.graph, window, length, "the window").real().insertAxes(1);
  Fourier form{length, call.flag("onesided", true) ? oneSideOf(length) : length};
  return frames.then(fourierTransform, form).to(call.dtype());
}

DType outputType(const Call &call) { return call.elementType("output_datatype", DType::F32); }

/// A sum of cosines, with a coefficient for each number of periods from 0 up.
Expected<Value> cosineWindow(const Call &call, ArrayRef<double> coefficients) {
  Expr size = TW_TRY(demandInteger(call.graph, call.input(0), "the size"));
  size = TW_TRY(call.graph.asSize(size));
  Formula turns = positions(call.graph, size, 0, realTypeFor(outputType(call))) /
                  (call.flag("periodic", true) ? size : size - 1);
  Formula sum = filled(call.graph, realTypeFor(outputType(call)), coefficients.front());
  for (size_t periods = 1; periods < coefficients.size(); ++periods)
    sum = sum + coefficients[periods] *
                    cos(turns * (2 * std::numbers::pi * static_cast<double>(periods)));
  return sum.to(outputType(call));
}

Operator window(StringRef name, const std::vector<double> &coefficients) {
  auto import = [coefficients](const Call &call) { return cosineWindow(call, coefficients); };
  return {name, 17, 1, import, {{"periodic", Attribute::Int}, elementType("output_datatype")}};
}

Expected<Value> importHammingWindow(const Call &call) {
  return cosineWindow(call, {call.real("alpha", 0.54F), -call.real("beta", 0.46F)});
}

/// The spectrum's bins at which `bands` triangles start, peak and end.
Formula melCorners(const Call &call, const Expr &bands, const Expr &length) {
  auto hertz = [&](size_t number) { return call.operand(number).reshape({}).to(DType::F64); };
  Formula rate = hertz(2);
  Formula lowest = hertz(3);
  Formula highest = hertz(4);
  Formula isOrdered = (lowest >= 0) & (lowest <= highest) & (highest <= rate / 2) & (rate > 0);
  if (!call.graph.assume().equal(TW_TRY(call.graph.measure(TW_TRY(isOrdered))).front(), 1))
    return invalid("needs edges in order, from 0 to half the sample rate");

  // Mels are proportional to this logarithm.
  constexpr double knee = 700;
  Formula start = Formula::map(Fn::Log1p, {lowest / knee});
  Formula step = (Formula::map(Fn::Log1p, {highest / knee}) - start) / (bands + 2);
  Formula mels = start + step * positions(call.graph, bands + 2, 0, DType::F64);
  return floor((length + 1) * (knee * Formula::map(Fn::Expm1, {mels})) / rate);
}

Expected<Value> importMelWeightMatrix(const Call &call) {
  Expr bands = TW_TRY(demandPositive(call, 0, "num_mel_bins"));
  Expr length = TW_TRY(demandPositive(call, 1, "dft_length"));
  DType dtype = realTypeFor(outputType(call));
  Formula corners = melCorners(call, bands, length).to(dtype);
  Formula start = corners.slice(0, 0, bands);
  Formula peak = corners.slice(0, 1, bands);
  Formula end = corners.slice(0, 2, bands);
  Formula bin = positions(call.graph, oneSideOf(length), 1, dtype);
  Formula slope = select(bin < peak, (bin - start) / (peak - start), (end - bin) / (end - peak));
  return select(bin == peak, 1, max(slope, 0)).to(outputType(call));
}

} // namespace

std::vector<Operator> signalOperators() {
  AttributeRule inverse{"inverse", Attribute::Int};
  AttributeRule oneSided{"onesided", Attribute::Int};
  return {
      only(isFloat, {"DFT", 17, {1, 2}, importDft, {inverse, oneSided, {"axis", Attribute::Int}}}),
      only(isFloat, {"DFT", 20, {1, 3}, importDft, {inverse, oneSided}}),
      only(isFloat, {"STFT", 17, {2, 4}, importStft, {oneSided}}),
      window("HannWindow", {0.5, -0.5}),
      window("HammingWindow", {25.0 / 46, -21.0 / 46}),
      {"HammingWindow",
       29,
       1,
       importHammingWindow,
       {{"alpha", Attribute::Float},
        {"beta", Attribute::Float},
        {"periodic", Attribute::Int},
        elementType("output_datatype")}},
      window("BlackmanWindow", {0.42, -0.5, 0.08}),
      {"MelWeightMatrix", 17, 5, importMelWeightMatrix, {elementType("output_datatype")}},
  };
}

} // namespace tw::onnx
