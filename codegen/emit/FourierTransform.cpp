// Stockham's passes, from one pair of planes to the other, so that nothing has to be reordered:
//
//   stride = width
//   while the length is above 1:
//     radix = 4, or else the smallest factor of the length
//     length /= radix
//     for g below length, and i below stride:
//       y[(g * radix + k) * stride + i] = root^(g * k) * DFT over j of x[(g + j * length) * stride
//       + i]
//     stride *= radix
//
// A length with a large prime factor becomes a convolution with a chirp, as Bluestein showed, and
// so two transforms whose length is a power of two.

#include "codegen/emit/FourierTransform.h"

#include "codegen/emit/Math.h"

#include <cmath>
#include <numbers>

namespace tw::emit {

/// A pass of a larger prime takes longer than Bluestein's two transforms.
constexpr int64_t largestRadix = 61;
/// These passes are unrolled.
constexpr std::array<int64_t, 4> usualRadices{4, 2, 3, 5};

struct FourierTransform::Complex {
  static Complex load(Planes planes, Val offset, int64_t lanes) {
    return {(planes.real + offset).load(lanes), (planes.imaginary + offset).load(lanes)};
  }
  void store(Planes planes, Val offset) const {
    (planes.real + offset).store(real);
    (planes.imaginary + offset).store(imaginary);
  }

  Complex operator+(Complex other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  Complex operator-(Complex other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  Complex operator*(Complex other) const {
    return {mulAdd(real, other.real, -(imaginary * other.imaginary)),
            mulAdd(real, other.imaginary, imaginary * other.real)};
  }
  Complex operator*(Operand factor) const { return {real * factor, imaginary * factor}; }
  Complex plus(Complex term, double factor) const {
    return {mulAdd(term.real, factor, real), mulAdd(term.imaginary, factor, imaginary)};
  }
  Complex timesI() const { return {-imaginary, real}; }
  Complex keptIf(Val condition) const {
    return {select(condition, real, 0), select(condition, imaginary, 0)};
  }

  /// The transform of 2, 4 or an odd number of elements.
  static SmallVector<Complex, 5> butterfly(ArrayRef<Complex> x);

  Val real, imaginary;
};

SmallVector<FourierTransform::Complex, 5>
FourierTransform::Complex::butterfly(ArrayRef<Complex> x) {
  size_t radix = x.size();
  if (radix == 2)
    return {x[0] + x[1], x[0] - x[1]};
  if (radix == 4) {
    SmallVector<Complex, 5> even = butterfly({x[0], x[2]});
    SmallVector<Complex, 5> odd = butterfly({x[1], x[3]});
    return {even[0] + odd[0], even[1] - odd[1].timesI(), even[0] - odd[0],
            even[1] + odd[1].timesI()};
  }
  // Element j and its mirror image share their cosines, and have opposite sines.
  SmallVector<Complex, 5> y(radix, x[0]);
  for (size_t k = 1; k <= radix / 2; ++k) {
    y[0] = y[0] + (x[k] + x[radix - k]);
    Complex even = x[0];
    Complex odd;
    for (size_t j = 1; j <= radix / 2; ++j) {
      double angle = 2 * std::numbers::pi * static_cast<double>(j * k) / static_cast<double>(radix);
      Complex difference = x[j] - x[radix - j];
      even = even.plus(x[j] + x[radix - j], std::cos(angle));
      odd = j == 1 ? difference * std::sin(angle) : odd.plus(difference, std::sin(angle));
    }
    y[k] = even - odd.timesI();
    y[radix - k] = even + odd.timesI();
  }
  return y;
}

/// False if `length` is known to have no prime factor above `limit`.
static bool mayHaveFactorAbove(const Expr &length, int64_t limit) {
  int64_t rest = length.asConstant().value_or(0);
  for (int64_t factor = 2; factor <= limit; ++factor)
    while (rest > 0 && rest % factor == 0)
      rest /= factor;
  return rest != 1;
}

static bool mayNeedChirp(const Expr &length) { return mayHaveFactorAbove(length, largestRadix); }

/// The elements in one plane of a row or a table. A spare vector takes what a pass writes past the
/// end, and keeps the planes from competing for the same sets of the cache.
static Expr pitchOf(const Expr &length, int64_t lanes) {
  return roundUp(mayNeedChirp(length) ? 4 * length : length, lanes) + lanes;
}

Expr FourierTransform::elementsFor(const Expr &length, const Expr &width, int64_t lanes) {
  return pitchOf(length, lanes) * (4 * width + (mayNeedChirp(length) ? 6 : 2));
}

/// `points` if its factors are small, and otherwise a power of two that holds its convolution.
static Val sizeOfPasses(Val points) {
  Emitter &e = points.emitter();
  Var rest(points);
  Var factor(e.constant(2));
  e.loopWhile([&] { return (rest.get() > largestRadix) & (factor.get() <= largestRadix); },
              [&] {
                e.when(
                    eq(rest.get() % factor.get(), 0), [&] { rest.set(rest.get() / factor.get()); },
                    [&] { factor.set(factor.get() + 1); });
              });
  Var power(e.constant(1));
  e.loopWhile([&] { return power.get() < 2 * points - 1; }, [&] { power.set(2 * power.get()); });
  return select(rest.get() > largestRadix, power.get(), points);
}

FourierTransform::FourierTransform(const Frame &frame, Team team, Ptr memory, const Expr &length,
                                   const Expr &width, bool isInverse)
    : e(frame.emitter), team(std::move(team)), length(length), isInverse(isInverse),
      width(frame.evaluate(width)), points(frame.evaluate(length)),
      size(mayNeedChirp(length) ? sizeOfPasses(points) : points), buffers(memory),
      current(e.constant(0)) {
  Val pitch = frame.evaluate(pitchOf(length, this->team.lanes));
  planeSize = pitch * this->width;
  Ptr next = memory + 4 * planeSize;
  for (Planes *table : {&roots, &chirp, &filter}) {
    *table = {next, next + pitch};
    next = next + 2 * pitch;
  }
}

/// `exp(-2 pi i * power / order)`, for a power below the order. Integers fold the angle into less
/// than a right one, so that zeros and symmetries are exact.
FourierTransform::Complex FourierTransform::unitRoot(Val power, Val order) const {
  auto cosine = [&](Val quarters) {
    Val folded = maximum(quarters - 2 * order, 2 * order - quarters) - order;
    return sin(convert(folded, buffers.dtype()) / convert(order, buffers.dtype()) *
               (std::numbers::pi / 2));
  };
  Val ahead = 4 * power + order;
  return {cosine(4 * power), cosine(select(ahead < 4 * order, ahead, ahead - 4 * order))};
}

void FourierTransform::fill(Planes table, Val count,
                            llvm::function_ref<Complex(Val)> valueAt) const {
  team.sweep(e.constant(1), count, [&](Val, Val first) {
    valueAt(team.lanes > 1 ? first + e.laneNumbers(team.lanes) : first).store(table, first);
  });
}

void FourierTransform::prepare() const {
  fill(roots, size, [&](Val power) { return unitRoot(power, size); });
  team.meet();
  if (!mayNeedChirp(length))
    return;
  e.when(ne(size, points), [&] {
    auto chirpAt = [&](Val k) { return unitRoot(k * k % (2 * points), 2 * points); };
    fill(chirp, points, chirpAt);
    // The filter is the chirp's conjugate, and is even. `multiply` needs the conjugate of its
    // spectrum, which is then the spectrum of the chirp itself.
    fill(planesAt(current.get()), size, [&](Val k) {
      Val distance = minimum(k, size - k);
      return chirpAt(distance).keptIf(distance < points);
    });
    team.meet();
    runPasses(e.constant(1));
    team.sweep(e.constant(1), size, [&](Val, Val k) {
      (Complex::load(planesAt(current.get()), k, team.lanes) * (1 / convert(size, buffers.dtype())))
          .store(filter, k);
    });
    team.meet();
  });
}

void FourierTransform::finishPass() const {
  current.set(otherPlace());
  team.meet();
}

void FourierTransform::runPass(int64_t radix, Val groups, Val stride, Val rootStep) const {
  Planes from = planesAt(current.get());
  Planes to = planesAt(otherPlace());
  team.sweep(groups, stride, [&](Val group, Val i) {
    auto x = llvm::map_to_vector(llvm::seq(radix), [&](int64_t j) {
      return Complex::load(from, group * stride + i + j * (groups * stride), team.lanes);
    });
    for (auto [k, y] : llvm::enumerate(Complex::butterfly(x)))
      (k == 0 ? y : y * Complex::load(roots, group * rootStep * k, 1))
          .store(to, group * radix * stride + i + k * stride);
  });
}

void FourierTransform::runAnyPass(Val radix, Val groups, Val stride, Val rootStep) const {
  Planes from = planesAt(current.get());
  Planes to = planesAt(otherPlace());
  team.sweep(groups * radix, stride, [&](Val result, Val i) {
    Val group = result / radix;
    Val k = result - group * radix;
    Complex first = Complex::load(from, group * stride + i, team.lanes);
    Var real(first.real);
    Var imaginary(first.imaginary);
    Var power(k);
    e.loop(1, radix, 1, [&](Val j) {
      Complex term = Complex::load(from, (group + j * groups) * stride + i, team.lanes) *
                     Complex::load(roots, power.get() * (groups * rootStep), 1);
      real.set(real.get() + term.real);
      imaginary.set(imaginary.get() + term.imaginary);
      Val next = power.get() + k;
      power.set(select(next < radix, next, next - radix));
    });
    (Complex{real.get(), imaginary.get()} * Complex::load(roots, group * rootStep * k, 1))
        .store(to, result * stride + i);
  });
}

void FourierTransform::runPasses(Val rowCount) const {
  Var rest(size);
  Var done(e.constant(1));
  e.loopWhile([&] { return rest.get() > 1; },
              [&] {
                Var radix(select(eq(rest.get() & 3, 0), 4, e.constant(2)));
                e.loopWhile([&] { return ne(rest.get() % radix.get(), 0); },
                            [&] { radix.set((radix.get() + 1) | 1); });
                Val groups = rest.get() / radix.get();
                Val stride = done.get() * rowCount;
                for (int64_t usual : usualRadices)
                  if (mayNeedChirp(length) ? usual % 2 == 0 || !length.asConstant()
                                           : length.constantTerm() % usual == 0)
                    e.when(eq(radix.get(), usual),
                           [&] { runPass(usual, groups, stride, done.get()); });
                if (mayHaveFactorAbove(length, usualRadices.back()))
                  e.when(radix.get() > usualRadices.back(),
                         [&] { runAnyPass(radix.get(), groups, stride, done.get()); });
                rest.set(groups);
                done.set(done.get() * radix.get());
                finishPass();
              });
}

/// Multiplies the first `count` elements of each row by `table`, and clears the others. The
/// imaginary parts are first multiplied by `sign`.
void FourierTransform::multiply(Planes table, Val count, Val sign) const {
  auto apply = [&](Val offset, Complex factor, Val k) {
    Complex x = Complex::load(planesAt(current.get()), offset, team.lanes);
    (Complex{x.real, x.imaginary * sign} * factor)
        .keptIf(k < count)
        .store(planesAt(otherPlace()), offset);
  };
  auto acrossRows = [&] {
    team.sweep(size, width, [&](Val k, Val) { apply(k * width, Complex::load(table, k, 1), k); });
  };
  auto alongRow = [&] {
    team.sweep(e.constant(1), size, [&](Val, Val k) {
      apply(k, Complex::load(table, k, team.lanes), k + e.laneNumbers(team.lanes));
    });
  };
  if (team.lanes == 1)
    acrossRows();
  else
    e.when(width > 1, acrossRows, alongRow);
  finishPass();
}

void FourierTransform::run() const {
  if (!mayNeedChirp(length))
    return runPasses(width);
  // The steps take the chirp, the filter and the chirp again. Conjugates before and after the
  // second transform make it the inverse of the first.
  Val isConvolution = ne(size, points);
  e.loop(0, select(isConvolution, 3, e.constant(1)), 1, [&](Val step) {
    e.when(isConvolution, [&] {
      Val isFilter = eq(step, 1);
      Val toFilter = select(isFilter, 2 * (planeSize / width), 0);
      multiply({chirp.real + toFilter, chirp.imaginary + toFilter}, select(isFilter, size, points),
               select(eq(step, 0), 1, e.constant(-1, buffers.dtype())));
    });
    e.when(step < 2, [&] { runPasses(width); });
  });
}

} // namespace tw::emit
