// The fast Fourier transform of rows in scratch memory, on any target and for any length.

#pragma once

#include "codegen/emit/Frame.h"

namespace tw::emit {

/// The rows lie side by side: element k of row r is at `k * width + r`, in one plane for the real
/// parts and one for the imaginary parts. The width is 1 or the team's number of lanes.
class FourierTransform {
public:
  /// Who runs a transform: one thread with vectors, or a group of threads.
  struct Team {
    int64_t lanes;
    /// Calls `body(o, i)` for each `o` below `outer`, and for vectors from `i` on that cover
    /// `inner`. Vectors may overlap. If `inner` is less than a vector, the order must be ascending.
    std::function<void(Val outer, Val inner, llvm::function_ref<void(Val, Val)> body)> sweep;
    /// Waits until the team's writes can be read.
    std::function<void()> meet;
  };
  struct Planes {
    Ptr real, imaginary;
  };

  /// The elements of scratch memory that a team needs, for up to `width` rows at a time.
  static Expr elementsFor(const Expr &length, const Expr &width, int64_t lanes);

  FourierTransform(const Frame &frame, Team team, Ptr memory, const Expr &length, const Expr &width,
                   bool isInverse);

  /// Fills the tables. They serve any number of runs.
  void prepare() const;
  /// Where the rows must be before a run, and where they are after it. A vector past their end may
  /// be read and written.
  Planes rows() const { return oriented(planesAt(current.get())); }
  /// Two planes in a row, which only a run overwrites.
  Ptr spare() const { return planesAt(otherPlace()).real; }
  void run() const;

private:
  struct Complex;

  Planes planesAt(Val place) const { return {buffers + place, buffers + (place + planeSize)}; }
  /// Swapping the parts before and after a transform gives its inverse.
  Planes oriented(Planes planes) const {
    return isInverse ? Planes{planes.imaginary, planes.real} : planes;
  }
  Val otherPlace() const { return 2 * planeSize - current.get(); }
  void finishPass() const;
  void fill(Planes table, Val count, llvm::function_ref<Complex(Val)> valueAt) const;
  Complex unitRoot(Val power, Val order) const;
  void runPasses(Val rowCount) const;
  void runPass(int64_t radix, Val groups, Val stride, Val rootStep) const;
  void runAnyPass(Val radix, Val groups, Val stride, Val rootStep) const;
  void multiply(Planes table, Val count, Val sign) const;

  Emitter &e;
  Team team;
  Expr length;
  bool isInverse;
  Val width, planeSize;
  /// The length of the transforms that the passes compute. If it is not `points`, Bluestein's
  /// method is used.
  Val points, size;
  Ptr buffers;
  Planes roots, chirp, filter;
  /// The offset in `buffers` of the planes that hold the rows.
  Var current;
};

} // namespace tw::emit
