#include "codegen/emit/Val.h"

#include "codegen/emit/Emitter.h"
#include "codegen/emit/Halves.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace tw::emit {

using namespace mlir::arith;

int64_t Val::lanes() const {
  auto vector = dyn_cast<mlir::VectorType>(ssa.getType());
  return vector ? vector.getNumElements() : 1;
}

namespace {

/// Gives all operands one type and one number of lanes, at least `lanes`.
template <size_t count>
std::array<Val, count> unify(const std::array<Operand, count> &operands, int64_t lanes = 1) {
  Val model;
  for (const Operand &operand : operands)
    if (operand.val) {
      model = operand.val;
      lanes = std::max(lanes, model.lanes());
    }
  std::array<Val, count> result;
  for (size_t i = 0; i < count; ++i)
    result[i] = model.emitter().constant(operands[i], model.dtype(), lanes);
  return result;
}

template <typename Op, typename... Args>
Val make(Val model, Args &&...args) {
  return {model.emitter(), model.emitter().create<Op>(std::forward<Args>(args)...), model.dtype()};
}

template <typename FloatOp, typename SignedOp, typename UnsignedOp = SignedOp>
Val binary(Operand lhs, Operand rhs) {
  auto [a, b] = unify<2>({lhs, rhs});
  if constexpr (!std::is_void_v<FloatOp>)
    if (isFloat(a.dtype()))
      return make<FloatOp>(a, a.value(), b.value());
  return isSignedInteger(a.dtype()) ? make<SignedOp>(a, a.value(), b.value())
                                    : make<UnsignedOp>(a, a.value(), b.value());
}

Val compare(Operand lhs, Operand rhs, CmpFPredicate real, CmpIPredicate withSign,
            CmpIPredicate without) {
  auto [a, b] = unify<2>({lhs, rhs});
  Emitter &e = a.emitter();
  if (isFloat(a.dtype()))
    return {e, e.create<CmpFOp>(real, a.value(), b.value()), DType::Bool};
  return {e,
          e.create<CmpIOp>(isSignedInteger(a.dtype()) ? withSign : without, a.value(), b.value()),
          DType::Bool};
}

template <typename Op>
Val castTo(Val value, DType dtype) {
  Emitter &e = value.emitter();
  return {e, e.create<Op>(e.typeFor(dtype, value.lanes()), value.value()), dtype};
}

/// A bool is a byte in memory.
DType storageOf(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

Val allLanesOr(Emitter &e, Val mask, int64_t lanes) {
  return e.constant(mask ? Operand(mask) : Operand(true), DType::Bool, lanes);
}

} // namespace

Val laneOf(Val value, int64_t lane) {
  return value && value.lanes() > 1 ? permute(value, value, static_cast<int32_t>(lane)) : value;
}

Val vectorOf(ArrayRef<Val> scalars) {
  int64_t lanes = std::ssize(scalars);
  if (lanes == 1)
    return scalars.front();
  Emitter &e = scalars.front().emitter();
  Value vector = e.create<LLVM::PoisonOp>(e.typeFor(scalars.front().dtype(), lanes));
  for (auto [lane, scalar] : llvm::enumerate(scalars))
    vector = e.create<LLVM::InsertElementOp>(vector, scalar.value(), e.constant(lane).value());
  return {e, vector, scalars.front().dtype()};
}

Val fromLanes(int64_t lanes, llvm::function_ref<Val(int64_t)> scalarAt) {
  return vectorOf(llvm::map_to_vector(llvm::seq(lanes), scalarAt));
}

Val operator+(Operand lhs, Operand rhs) { return binary<AddFOp, AddIOp>(lhs, rhs); }
Val operator-(Operand lhs, Operand rhs) { return binary<SubFOp, SubIOp>(lhs, rhs); }
Val operator*(Operand lhs, Operand rhs) { return binary<MulFOp, MulIOp>(lhs, rhs); }
Val operator/(Operand lhs, Operand rhs) { return binary<DivFOp, DivSIOp, DivUIOp>(lhs, rhs); }
Val operator%(Operand lhs, Operand rhs) { return binary<void, RemSIOp, RemUIOp>(lhs, rhs); }
Val operator&(Operand lhs, Operand rhs) { return binary<void, AndIOp>(lhs, rhs); }
Val operator|(Operand lhs, Operand rhs) { return binary<void, OrIOp>(lhs, rhs); }
Val operator^(Operand lhs, Operand rhs) { return binary<void, XOrIOp>(lhs, rhs); }
Val operator<<(Operand lhs, Operand rhs) { return binary<void, ShLIOp>(lhs, rhs); }
Val operator>>(Operand lhs, Operand rhs) { return binary<void, ShRSIOp, ShRUIOp>(lhs, rhs); }
Val operator~(Val value) { return value ^ -1; }

Val operator-(Val value) {
  return isFloat(value.dtype()) ? make<NegFOp>(value, value.value()) : 0 - value;
}

Val eq(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, CmpFPredicate::OEQ, CmpIPredicate::eq, CmpIPredicate::eq);
}
Val ne(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, CmpFPredicate::UNE, CmpIPredicate::ne, CmpIPredicate::ne);
}
Val operator<(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, CmpFPredicate::OLT, CmpIPredicate::slt, CmpIPredicate::ult);
}
Val operator<=(Operand lhs, Operand rhs) {
  return compare(lhs, rhs, CmpFPredicate::OLE, CmpIPredicate::sle, CmpIPredicate::ule);
}

Val select(Val condition, Operand ifTrue, Operand ifFalse) {
  if (!ifTrue.val && !ifFalse.val)
    ifTrue = condition.emitter().constant(ifTrue);
  auto [a, b] = unify<2>({ifTrue, ifFalse}, condition.lanes());
  return make<SelectOp>(a, condition.value(), a.value(), b.value());
}

Val minimum(Operand lhs, Operand rhs) {
  auto [a, b] = unify<2>({lhs, rhs});
  return select(a < b, a, b);
}

Val maximum(Operand lhs, Operand rhs) {
  auto [a, b] = unify<2>({lhs, rhs});
  return select(a > b, a, b);
}

Val mulAdd(Operand a, Operand b, Operand c) {
  auto [x, y, z] = unify<3>({a, b, c});
  return isFloat(x.dtype()) ? make<LLVM::FMulAddOp>(x, x.value(), y.value(), z.value()) : x * y + z;
}

Val abs(Val value) {
  return isFloat(value.dtype()) ? make<LLVM::FAbsOp>(value, value.value())
                                : select(value < 0, -value, value);
}
Val sqrt(Val value) { return make<LLVM::SqrtOp>(value, value.value()); }
Val floor(Val value) { return make<LLVM::FFloorOp>(value, value.value()); }
Val ceil(Val value) { return make<LLVM::FCeilOp>(value, value.value()); }
Val roundToEven(Val value) { return make<LLVM::RoundEvenOp>(value, value.value()); }

Val convert(Val value, DType dtype) {
  DType from = value.dtype();
  if (from == dtype)
    return value;
  if (isHalf(from))
    return convert(widenHalf(value), dtype);
  if (isHalf(dtype))
    return roundToHalf(from == DType::F64 ? value : convert(value, DType::F32), dtype);
  if (dtype == DType::Bool)
    return ne(value, 0);
  bool widens = from == DType::Bool || sizeOf(from) < sizeOf(dtype);
  if (isFloat(from) && isFloat(dtype))
    return widens ? castTo<ExtFOp>(value, dtype) : castTo<TruncFOp>(value, dtype);
  if (isFloat(from))
    return isSignedInteger(dtype) ? castTo<FPToSIOp>(value, dtype) : castTo<FPToUIOp>(value, dtype);
  if (isFloat(dtype))
    return isSignedInteger(from) ? castTo<SIToFPOp>(value, dtype) : castTo<UIToFPOp>(value, dtype);
  if (widens)
    return isSignedInteger(from) ? castTo<ExtSIOp>(value, dtype) : castTo<ExtUIOp>(value, dtype);
  return sizeOf(from) == sizeOf(dtype) ? bitcast(value, dtype) : castTo<TruncIOp>(value, dtype);
}

Val bitcast(Val value, DType dtype) {
  if (value.value().getType() == value.emitter().typeFor(dtype, value.lanes()))
    return {value.emitter(), value.value(), dtype};
  return castTo<BitcastOp>(value, dtype);
}

Val reinterpret(Val value, DType dtype) {
  Emitter &e = value.emitter();
  mlir::Type type = e.typeFor(dtype, value.lanes() * sizeOf(value.dtype()) / sizeOf(dtype));
  return {e, e.create<LLVM::BitcastOp>(type, value.value()), dtype};
}

Val intrinsic(StringRef name, DType dtype, int64_t lanes, ArrayRef<Val> operands) {
  Emitter &e = operands.front().emitter();
  auto call =
      e.create<LLVM::CallIntrinsicOp>(e.typeFor(dtype, lanes), e.builder.getStringAttr(name),
                                      llvm::map_to_vector(operands, std::mem_fn(&Val::value)));
  return {e, call.getResult(0), dtype};
}

Val constantLike(Val model, Operand value) {
  return model.emitter().constant(value, model.dtype(), model.lanes());
}

Val broadcast(Val value, int64_t lanes) {
  if (value.lanes() == lanes)
    return value;
  Emitter &e = value.emitter();
  Value empty = e.create<LLVM::PoisonOp>(e.typeFor(value.dtype(), lanes));
  Val first = make<LLVM::InsertElementOp>(value, empty, value.value(), e.constant(0).value());
  return permute(first, first, SmallVector<int32_t>(lanes, 0));
}

Val permute(Val first, Val second, ArrayRef<int32_t> picks) {
  if (picks.size() > 1)
    return make<LLVM::ShuffleVectorOp>(first, first.value(), second.value(), picks);
  Val source = picks.front() < first.lanes() ? first : second;
  if (source.lanes() == 1)
    return source;
  return make<LLVM::ExtractElementOp>(
      source, source.value(), source.emitter().constant(picks.front() % source.lanes()).value());
}

Val anyLane(Val mask) {
  if (mask.lanes() == 1)
    return mask;
  if (mask.emitter().conventions.splitsVectors)
    return reduceLanes(mask, std::bit_or());
  return make<LLVM::vector_reduce_or>(mask, mask.emitter().typeFor(DType::Bool, 1), mask.value());
}

Val reduceLanes(Val value, llvm::function_ref<Val(Val, Val)> combine, int64_t lanes) {
  while (value.lanes() > lanes) {
    auto half = static_cast<int32_t>(value.lanes() / 2);
    Val low = permute(value, value, llvm::to_vector(llvm::seq(half)));
    value = combine(low, permute(value, value, llvm::to_vector(llvm::seq(half, 2 * half))));
  }
  return value;
}

Ptr Ptr::operator+(Operand elements) const {
  Value moved = owner->create<LLVM::GEPOp>(ssa.getType(), owner->typeFor(storageOf(type), 1), ssa,
                                           mlir::ValueRange(owner->constant(elements).value()));
  return {*owner, moved, type};
}

Ptr Ptr::aligned(int64_t bytes) const {
  Ptr result = *this;
  result.alignment = bytes;
  return result;
}

/// On a CPU, callers' buffers may start at any byte.
constexpr unsigned anyAlignment = 1;

/// Where vectors are split, the most lanes that one access at this alignment can have.
static int64_t pieceLanes(DType dtype, int64_t alignment, int64_t lanes) {
  return std::clamp<int64_t>(alignment / sizeOf(dtype), 1, lanes);
}

Val Ptr::load(int64_t lanes, Val mask) const {
  Emitter &e = *owner;
  bool splits = e.conventions.splitsVectors;
  int64_t piece = splits ? pieceLanes(type, alignment, lanes) : lanes;
  if (mask && (splits || lanes == 1)) {
    auto laneByLane = [&] { return gather(e.laneNumbers(lanes), mask); };
    if (mask.lanes() > 1 && piece == 1)
      return laneByLane();
    Var result(e.constant(0, type, lanes));
    auto whole = [&] { result.set(load(lanes)); };
    if (mask.lanes() == 1)
      e.when(mask, whole);
    else
      e.when(anyLane(~mask), [&] { result.set(laneByLane()); }, whole);
    return result.get();
  }
  int64_t promise = splits ? piece * sizeOf(type) : alignment;
  if (piece < lanes) {
    auto pieces = llvm::map_to_vector(llvm::seq(lanes / piece), [&](int64_t number) {
      return (*this + number * piece).aligned(promise).load(piece);
    });
    return fromLanes(lanes,
                     [&](int64_t lane) { return laneOf(pieces[lane / piece], lane % piece); });
  }
  Val zero = e.constant(0, storageOf(type), lanes);
  mlir::Type vector = zero.value().getType();
  return convert(mask ? make<LLVM::MaskedLoadOp>(zero, vector, ssa, broadcast(mask, lanes).value(),
                                                 zero.value(), promise)
                      : make<LLVM::LoadOp>(zero, vector, ssa, promise),
                 type);
}

void Ptr::store(Val value, Val mask) const {
  Emitter &e = *owner;
  int64_t lanes = value.lanes();
  bool splits = e.conventions.splitsVectors;
  int64_t piece = splits ? pieceLanes(type, alignment, lanes) : lanes;
  if (mask && (splits || lanes == 1)) {
    auto laneByLane = [&] { scatter(e.laneNumbers(lanes), value, mask); };
    auto whole = [&] { store(value); };
    if (mask.lanes() == 1)
      return e.when(mask, whole);
    return piece == 1 ? laneByLane() : e.when(anyLane(~mask), laneByLane, whole);
  }
  int64_t promise = splits ? piece * sizeOf(type) : alignment;
  if (piece < lanes) {
    for (int64_t first = 0; first < lanes; first += piece)
      (*this + first).aligned(promise).store(fromLanes(piece, [&](int64_t lane) {
        return laneOf(value, first + lane);
      }));
    return;
  }
  Value stored = convert(value, storageOf(type)).value();
  if (mask)
    e.create<LLVM::MaskedStoreOp>(stored, ssa, broadcast(mask, lanes).value(), promise);
  else
    e.create<LLVM::StoreOp>(stored, ssa, promise);
}

static Value addressesOf(Ptr base, Val offsets) {
  Emitter &e = offsets.emitter();
  return e.create<LLVM::GEPOp>(mlir::VectorType::get({offsets.lanes()}, base.value().getType()),
                               e.typeFor(storageOf(base.dtype()), 1), base.value(),
                               mlir::ValueRange(offsets.value()));
}

Val Ptr::gather(Val offsets, Val mask) const {
  int64_t lanes = offsets.lanes();
  if (lanes == 1)
    return (*this + convert(offsets, DType::I64)).load(1, mask);
  if (owner->conventions.splitsVectors)
    return fromLanes(
        lanes, [&](int64_t lane) { return gather(laneOf(offsets, lane), laneOf(mask, lane)); });
  // Without a fast gather instruction, LLVM gives each masked lane a branch. So a lane that is off
  // reads a zero from the stack instead.
  Value addresses = addressesOf(*this, offsets);
  if (mask) {
    Ptr spare = owner->stackArray(type, 1);
    spare.store(owner->constant(0, type));
    addresses =
        owner->create<LLVM::SelectOp>(broadcast(mask, lanes).value(), addresses,
                                      addressesOf(spare, owner->constant(0, DType::I64, lanes)));
  }
  Val zero = owner->constant(0, storageOf(type), lanes);
  return convert(make<LLVM::masked_gather>(zero, zero.value().getType(), addresses,
                                           allLanesOr(*owner, Val(), lanes).value(),
                                           mlir::ValueRange(zero.value()), anyAlignment),
                 type);
}

void Ptr::scatter(Val offsets, Val value, Val mask) const {
  int64_t lanes = offsets.lanes();
  if (lanes == 1)
    return (*this + convert(offsets, DType::I64)).store(value, mask);
  if (owner->conventions.splitsVectors) {
    for (int64_t lane : llvm::seq(lanes))
      scatter(laneOf(offsets, lane), laneOf(value, lane), laneOf(mask, lane));
    return;
  }
  owner->create<LLVM::masked_scatter>(convert(broadcast(value, lanes), storageOf(type)).value(),
                                      addressesOf(*this, offsets),
                                      allLanesOr(*owner, mask, lanes).value(), anyAlignment);
}

Ptr Ptr::loadPointer(int64_t position, DType pointee) const {
  return {*owner, owner->create<LLVM::LoadOp>(ssa.getType(), (as(DType::I64) + position).ssa),
          pointee};
}

void Ptr::prefetch() const {
  constexpr uint32_t forReading = 0;
  constexpr uint32_t secondLevel = 2;
  constexpr uint32_t dataCache = 1;
  owner->create<LLVM::Prefetch>(ssa, forReading, secondLevel, dataCache);
}

Var::Var(Val initial)
    : address(initial.emitter().stackArray(initial.dtype(), initial.lanes())),
      lanes(initial.lanes()) {
  address.store(initial);
}

void Var::set(Operand value) const {
  address.store(address.emitter().constant(value, address.dtype(), lanes));
}

} // namespace tw::emit
