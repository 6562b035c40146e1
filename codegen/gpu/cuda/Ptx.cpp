#include "codegen/gpu/cuda/Ptx.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <fmt/ranges.h>

namespace tw::gpu::ptx {
namespace {

using Arguments = SmallVector<Argument>;

GpuEmitter &emitterOf(const auto &value) { return static_cast<GpuEmitter &>(value.emitter()); }

Val word(GpuEmitter &e, Operand value) { return convert(e.constant(value), DType::U32); }

/// LLVM's letter for a class of registers.
char classOf(DType dtype) {
  if (dtype == DType::Bool)
    return 'b';
  if (dtype == DType::F32 || dtype == DType::F64)
    return dtype == DType::F32 ? 'f' : 'd';
  if (sizeOf(dtype) == 2)
    return 'h';
  return sizeOf(dtype) == 4 ? 'r' : 'l';
}

SmallVector<Val> assemble(GpuEmitter &e, StringRef text, ArrayRef<Argument> arguments,
                          ArrayRef<DType> results, size_t tied, bool hasEffects) {
  SmallVector<std::string> constraints;
  SmallVector<mlir::Type> types;
  for (DType dtype : results) {
    constraints.push_back({'=', classOf(dtype)});
    types.push_back(e.typeFor(dtype, 1));
  }
  SmallVector<Value> operands;
  for (auto [position, argument] : llvm::enumerate(arguments)) {
    constraints.push_back(position < tied ? std::to_string(position)
                                          : std::string{classOf(argument.scalar.dtype())});
    operands.push_back(argument.scalar.value());
  }
  if (hasEffects)
    constraints.emplace_back("~{memory}");
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(e.builder.getContext(), types)};

  auto op = e.create<LLVM::InlineAsmOp>(
      types, operands, text, fmt::to_string(fmt::join(constraints, ",")), hasEffects,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  SmallVector<Val> values;
  for (auto [position, dtype] : llvm::enumerate(results))
    values.emplace_back(e,
                        results.size() == 1
                            ? op.getRes()
                            : e.create<LLVM::ExtractValueOp>(op.getRes(), position).getResult(),
                        dtype);
  return values;
}

/// "{$2, $3, $4}"
std::string listOf(size_t first, size_t count) {
  return fmt::format("{{${}}}", fmt::join(llvm::seq(first, first + count), ", $"));
}

StringRef typeName(DType dtype) {
  if (isSignedInteger(dtype))
    return dtype == DType::I8 ? "s8" : "s32";
  return nameOf(dtype);
}

/// "f32.f16.f16"
std::string productTypes(DType sums, OperandTypes types) {
  auto operand = [](DType dtype) { return dtype == DType::F32 ? "tf32" : typeName(dtype); };
  return fmt::format("{}.{}.{}", typeName(sums), operand(types.lhs), operand(types.rhs));
}

void appendCorner(Arguments &arguments, ArrayRef<Val> corner) {
  for (Val coordinate : corner)
    arguments.emplace_back(convert(coordinate, DType::I32));
}

/// A description counts bytes in sixteens.
constexpr int64_t descriptionUnit = 16;

} // namespace

Argument::Argument(Ptr address) {
  emit::Emitter &e = address.emitter();
  bool isShared =
      cast<LLVM::LLVMPointerType>(address.value().getType()).getAddressSpace() == Shared;
  DType dtype = isShared ? DType::U32 : DType::U64;
  scalar = {e, e.create<LLVM::PtrToIntOp>(e.typeFor(dtype, 1), address.value()), dtype};
}

SmallVector<Val> execute(GpuEmitter &e, StringRef text, ArrayRef<Argument> arguments,
                         ArrayRef<DType> results, size_t tied) {
  return assemble(e, text, arguments, results, tied, /*hasEffects=*/true);
}

SmallVector<Val> compute(GpuEmitter &e, StringRef text, ArrayRef<DType> results,
                         ArrayRef<Argument> arguments, size_t tied) {
  return assemble(e, text, arguments, results, tied, /*hasEffects=*/false);
}

void syncWarp(GpuEmitter &e) { execute(e, "bar.warp.sync -1;"); }

Val elect(GpuEmitter &e) { return execute(e, "elect.sync _|$0, -1;", {}, DType::Bool).front(); }

Val uniform(Val value) {
  GpuEmitter &e = emitterOf(value);
  Val first = execute(e, "shfl.sync.idx.b32 $0, $1, 0, 31, -1;", {word(e, value)}, DType::U32)[0];
  return convert(first, value.dtype());
}

void namedSync(GpuEmitter &e, Operand number, int64_t threads) {
  execute(e, fmt::format("bar.sync $0, {};", threads), {word(e, number)});
}

void namedArrive(GpuEmitter &e, Operand number, int64_t threads) {
  execute(e, fmt::format("bar.arrive $0, {};", threads), {word(e, number)});
}

void setRegisters(GpuEmitter &e, int64_t count, bool isMore) {
  execute(e, fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", isMore ? "inc" : "dec", count));
}

Val clusterRank(GpuEmitter &e) {
  return convert(compute(e, "mov.u32 $0, %cluster_ctarank;", DType::U32, {}).front(), DType::I64);
}

void syncCluster(GpuEmitter &e, bool publishes) {
  execute(e, fmt::format("barrier.cluster.arrive{};\n\tbarrier.cluster.wait;",
                         publishes ? "" : ".relaxed"));
}

Val loadFromGroup(Ptr address, int64_t lanes, Val rank) {
  GpuEmitter &e = emitterOf(address);
  std::string text = fmt::format("{{ .reg .b32 there; mapa.shared::cluster.u32 there, ${}, ${};\n\t"
                                 "ld.shared::cluster{}.{} {}, [there]; }}",
                                 lanes, lanes + 1, lanes > 1 ? fmt::format(".v{}", lanes) : "",
                                 typeName(address.dtype()), listOf(0, lanes));
  return vectorOf(
      execute(e, text, {address, word(e, rank)}, SmallVector<DType>(lanes, address.dtype())));
}

Val packHalves(Val low, Val high, DType dtype) {
  return compute(emitterOf(low), fmt::format("cvt.rn.{}x2.f32 $0, $2, $1;", nameOf(dtype)),
                 DType::U32, {low, high})
      .front();
}

// The conversion alone makes an infinity of a NaN whose payload is all in the bits that it drops.
// Adding zero gives every NaN a full one.
Val roundToTf32(Val value) {
  StringRef text = "{ .reg .f32 quiet; add.rn.f32 quiet, $1, 0f00000000;\n\t"
                   "cvt.rna.tf32.f32 $0, quiet; }";
  return compute(emitterOf(value), text, DType::U32, {bitcast(value, DType::F32)}).front();
}

// ptxas makes one instruction of each two conversions and their packing. It counts as an effect, so
// that LLVM does not move the arithmetic before it into the branch around a store.
Val saturateToBytes(Val floats, DType dtype) {
  GpuEmitter &e = emitterOf(floats);
  std::string text = fmt::format("{{ .reg .s32 low, high; cvt.rzi.s32.f32 low, $1;\n\t"
                                 "cvt.rzi.s32.f32 high, $2;\n\t"
                                 "cvt.pack.sat.{}.s32.b32 $0, high, low, $3; }}",
                                 typeName(dtype));
  auto packBelow = [&](int64_t lane, Val above) {
    return execute(e, text, {laneOf(floats, lane), laneOf(floats, lane + 1), above}, DType::U32)
        .front();
  };
  Val words = emit::fromLanes(floats.lanes() / 4, [&](int64_t number) {
    return packBelow(4 * number, packBelow(4 * number + 2, word(e, 0)));
  });
  return reinterpret(words, dtype);
}

SmallVector<Val> mma(OperandTypes types, ArrayRef<Val> lhs, ArrayRef<Val> rhs, ArrayRef<Val> sums) {
  GpuEmitter &e = emitterOf(sums.front());
  DType result = sums.front().dtype();
  size_t count = sums.size();
  if (result == DType::F64 && count == 4 && !e.target.hasTallF64Mma()) {
    SmallVector<Val> halves = mma(types, lhs.take_front(), rhs, sums.take_front(2));
    halves.append(mma(types, lhs.take_back(), rhs, sums.take_back(2)));
    return halves;
  }
  auto arguments = llvm::to_vector_of<Argument>(llvm::concat<const Val>(sums, lhs, rhs));
  std::string text = fmt::format(
      "mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3} {4}, {5}, {6}, {4};", 4 * count,
      depthBytes / sizeOf(types.lhs), productTypes(result, types), typeName(result),
      listOf(0, count), listOf(2 * count, lhs.size()), listOf(2 * count + lhs.size(), rhs.size()));
  return execute(e, text, arguments, SmallVector<DType>(count, result), count);
}

SmallVector<Val> loadMatrices(Ptr row, bool isTransposed) {
  return execute(emitterOf(row),
                 fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [$4];",
                             isTransposed ? ".trans" : "", listOf(0, 4)),
                 {row}, SmallVector<DType>(4, DType::U32));
}

void copyAsync(Ptr to, Ptr from, Val isInside) {
  copyPartAsync(to, from, isInside ? select(isInside, copyBytes, 0) : Val());
}

void copyPartAsync(Ptr to, Ptr from, Val bytes, Val condition) {
  GpuEmitter &e = emitterOf(to);
  Arguments arguments{to, from};
  if (bytes)
    arguments.emplace_back(word(e, bytes));
  std::string text =
      fmt::format("cp.async.cg.shared.global [$0], [$1], 16{};", bytes ? ", $2" : "");
  if (condition) {
    text = fmt::format("@${} {}", arguments.size(), text);
    arguments.emplace_back(condition);
  }
  execute(e, text, arguments);
}

void commitCopies(GpuEmitter &e) { execute(e, "cp.async.commit_group;"); }

void awaitCopies(GpuEmitter &e, int64_t pending) {
  execute(e, fmt::format("cp.async.wait_group {};", pending));
}

void Barrier::init(int64_t arrivals) const {
  execute(emitterOf(word), fmt::format("mbarrier.init.shared.b64 [$0], {};", arrivals), {word});
}

void Barrier::arrive(Val condition) const {
  if (condition)
    execute(emitterOf(word), "@$1 mbarrier.arrive.shared.b64 _, [$0];", {word, condition});
  else
    execute(emitterOf(word), "mbarrier.arrive.shared.b64 _, [$0];", {word});
}

void Barrier::expect(Operand bytes) const {
  GpuEmitter &e = emitterOf(word);
  execute(e, "mbarrier.arrive.expect_tx.shared.b64 _, [$0], $1;", {word, ptx::word(e, bytes)});
}

void Barrier::wait(Val parity) const {
  execute(emitterOf(word),
          "{ .reg .pred done;\n\tagain: mbarrier.try_wait.parity.shared.b64 done, [$0], $1;\n\t"
          "@!done bra again; }",
          {word, convert(parity, DType::U32)});
}

void publishBarriers(GpuEmitter &e) { execute(e, "fence.mbarrier_init.release.cluster;"); }

void prefetchMap(Ptr map) { execute(emitterOf(map), "prefetch.tensormap [$0];", {map}); }

void loadBox(Ptr to, Ptr map, ArrayRef<Val> corner, const Barrier &barrier, Val tap, Val policy) {
  GpuEmitter &e = emitterOf(to);
  Arguments arguments{to, map, barrier.word};
  appendCorner(arguments, corner);
  std::string text = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global{}.mbarrier::complete_tx::bytes{} "
      "[$0], [$1, {}], [$2]",
      corner.size(), tap ? ".im2col" : "", policy ? ".L2::cache_hint" : "",
      listOf(3, corner.size()));
  if (tap) {
    text += ", " + listOf(arguments.size(), 3);
    Val zero = e.constant(0, DType::U16);
    arguments.append({zero, zero, convert(tap, DType::U16)});
  }
  if (policy) {
    text += fmt::format(", ${}", arguments.size());
    arguments.emplace_back(policy);
  }
  execute(e, text + ";", arguments);
}

void prefetch(Ptr address) { execute(emitterOf(address), "prefetch.global.L2 [$0];", {address}); }

Val evictFirst(GpuEmitter &e) {
  return compute(e, "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;", DType::U64, {}).front();
}

void loadBytes(Ptr to, Ptr from, Val bytes, const Barrier &barrier) {
  execute(emitterOf(to),
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1], $2, [$3];",
          {to, from, convert(bytes, DType::U32), barrier.word});
}

void prefetchBox(Ptr map, ArrayRef<Val> corner) {
  Arguments arguments{map};
  appendCorner(arguments, corner);
  execute(emitterOf(map),
          fmt::format("cp.async.bulk.prefetch.tensor.{}d.L2.global [$0, {}];", corner.size(),
                      listOf(1, corner.size())),
          arguments);
}

// The fields are those of "Matrix Descriptor Format" in the PTX manual.
static Val describeWith(Ptr start, uint64_t fields) {
  constexpr int64_t addressMask = 0x3ffff;
  Val address = (Argument(start).scalar & addressMask) / descriptionUnit;
  return convert(address, DType::U64) | fields;
}

// Without a swizzle, an operand is made of tiles of 8 rows of 16 bytes. Here each tile starts 16
// bytes after the one before it, in both directions.
Val describeRow(Ptr start) { return describeWith(start, uint64_t{1} << 16 | uint64_t{1} << 32); }

Val describe(Ptr start, int64_t lineBytes, int64_t panelBytes) {
  constexpr int64_t linesInSwizzle = 8;
  uint64_t swizzle = 8 - std::countr_zero<uint64_t>(lineBytes); // 1 for 128 bytes, 3 for 32.
  uint64_t fields = std::max<uint64_t>(panelBytes / descriptionUnit, 1) << 16 |
                    linesInSwizzle * lineBytes / descriptionUnit << 32 | swizzle << 62;
  return describeWith(start, fields);
}

// Only the lower word changes, which spares the carry.
Val advance(Val description, Operand bytes) {
  Val units = word(emitterOf(description), bytes) / descriptionUnit;
  Val low = convert(description, DType::U32) + units;
  return description >> 32 << 32 | convert(low, DType::U64);
}

SmallVector<Val> wgmma(OperandTypes types, ArrayRef<Val> lhs, Val rhs, ArrayRef<Val> sums,
                       const WgmmaOptions &options) {
  GpuEmitter &e = emitterOf(rhs);
  auto arguments = llvm::to_vector_of<Argument>(llvm::concat<const Val>(sums, lhs));
  arguments.emplace_back(rhs);
  size_t count = sums.size();
  DType result = sums.front().dtype();
  bool isInRegisters = lhs.size() > 1;
  std::string accumulates = "1";
  if (options.accumulates) {
    accumulates = fmt::format("${}", count + arguments.size());
    arguments.emplace_back(options.accumulates);
  }
  std::string text =
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} {3}, {4}, ${5}, {6}", 2 * count,
                  depthBytes / sizeOf(types.lhs), productTypes(result, types), listOf(0, count),
                  isInRegisters ? listOf(2 * count, lhs.size()) : fmt::format("${}", 2 * count),
                  2 * count + lhs.size(), accumulates);
  if (isFloat(result))
    text += ", 1, 1"; // Neither operand is negated.
  if (isHalf(types.lhs) && !isInRegisters)
    text += fmt::format(", {:d}", options.isLhsTransposed);
  if (isHalf(types.rhs))
    text += fmt::format(", {:d}", options.isRhsTransposed);
  return execute(e, text + ";", arguments, SmallVector<DType>(count, result), count);
}

void fenceAsyncProxy(GpuEmitter &e) { execute(e, "fence.proxy.async.shared::cta;"); }

void wgmmaFence(GpuEmitter &e) { execute(e, "wgmma.fence.sync.aligned;"); }

void wgmmaCommit(GpuEmitter &e) { execute(e, "wgmma.commit_group.sync.aligned;"); }

void wgmmaWait(GpuEmitter &e, int64_t pending) {
  execute(e, fmt::format("wgmma.wait_group.sync.aligned {};", pending));
}

SmallVector<Val> pin(ArrayRef<Val> registers) {
  return execute(emitterOf(registers.front()), "", Arguments(registers),
                 llvm::map_to_vector(registers, std::mem_fn(&Val::dtype)), registers.size());
}

} // namespace tw::gpu::ptx
