// What a `tw_state` is: tensors that one call of a model leaves for the next.
//
// A tensor that only gains rows stays in one place, with room for more, and a call writes only
// behind its end, or else saves the rows that it writes over. A cache of a fixed size is updated
// where it is, once nothing else can fail. Any other has two places, which a call reads and writes
// in turn. Either way a call that fails leaves what the state held.

#pragma once

#include "runtime/core/Model.h"
#include "runtime/core/Storage.h"

#include <algorithm>
#include <functional>

struct tw_state {};

namespace tw::rt {

/// For one thread at a time. The model must outlive it.
class State final : public tw_state {
public:
  using Owned = std::unique_ptr<State>;

  static FailureOr<Owned> create(Model &model, std::span<const tw_state_pair> pairs);
  explicit State(Model &model);

  /// `given` are the model's other inputs. `request` is asked for its other outputs.
  Failure run(std::span<const tw_tensor> given, Request request);

  /// Promises that no run writes over rows that the state holds, which spares a GPU a wait.
  void promiseToAppend() { onlyAppends = true; }
  void reset();
  FailureOr<Owned> copy() const;
  Failure truncate(int64_t length);
  /// `tensor` is named after an input.
  Failure set(const tw_tensor &tensor);
  Failure get(const char *name, tw_output_allocator allocate, void *user) const;

  // These are for the model and the program that run a call.

  /// The call's inputs, for a compiler that may need their values. Those of the state have data
  /// only if they are small, as one that decides a rank or an axis is.
  FailureOr<std::span<const tw_tensor *const>> readInputs();
  /// Brings the tensors to `gpu`, or the host, in the form that `executable` needs. Gives its room.
  FailureOr<int64_t> layOutFor(const Executable &executable, Gpu *gpu);
  /// Prepares for the outputs that `workspace` has sized. It fails if they do not fit, and `run`
  /// then tries again with more room.
  Failure expectOutputs(const Executable &executable, const Workspace &workspace);
  /// True of the launches before which the call must let it save rows. See `Growth::gate`.
  bool savesAt(size_t position) const { return std::ranges::count(gates, position) > 0; }
  bool savesRows() const { return !gates.empty(); }
  using Fetch = std::function<FailureOr<const void *>(BufferRef, int64_t bytes)>;
  Failure saveRows(const Executable &executable, size_t position, std::span<const int64_t> sizes,
                   const Fetch &fetch);
  /// Null for those that the caller gives.
  const Storage *input(size_t index) const;
  const Storage *output(size_t index) const;
  /// For an output that the state holds. Null unless it is updated in place.
  const Takeover *takeoverBy(size_t index) const;

private:
  struct Entry {
    bool hasOnePlace() const { return room > 0 || takeover; }
    /// With `rows` along `axis`, or with no gaps if that is 0.
    Rows layout(int64_t rows) const;
    int64_t endOf(size_t sequence) const {
      return sequence < ends.size() ? ends[sequence] : touched;
    }

    size_t input;
    std::optional<size_t> output;
    tw_dtype dtype;
    /// Until it is, each call derives `shape` from its inputs.
    bool isSet = false;
    std::vector<int64_t> shape, nextShape;
    /// The axis that grows, once that is known.
    std::optional<size_t> axis;
    /// The rows that `current` has along `axis`, or 0 if it has no gaps.
    int64_t room = 0;
    /// While it grows in one place, `next` has the rows that the current call may write over.
    Storage current, next;
    /// For the current call.
    const Takeover *takeover = nullptr;
    std::vector<std::byte> readBytes;
    /// From this row on, `current` has only zeros. After a run that found where each sequence ends,
    /// `ends` has such a row for each of them.
    int64_t touched = 0;
    std::vector<int64_t> ends, nextEnds;
  };

  Failure add(const tw_state_pair &pair);
  FailureOr<size_t> find(const char *name) const;
  Failure order(std::span<const tw_tensor> given);
  /// The size of the given inputs' dimension `name`.
  std::optional<int64_t> sizeNamed(const char *name) const;
  Failure deriveShape(Entry &entry);
  /// The one axis whose size the model's signature lets change from the input to the output.
  std::optional<size_t> changingAxisOf(const Entry &entry) const;
  Failure move(Entry &entry, Gpu *gpu, int64_t rows);
  /// Zeroes what lies behind each sequence's new rows, as a call without a state does.
  Failure clearBehind(Entry &entry) const;
  void commit();

  Model &model;
  std::vector<Entry> entries;
  /// Positions in `entries`.
  std::vector<std::optional<size_t>> ofInput, ofOutput;
  /// All of the current call's, in the model's order.
  std::vector<tw_tensor> inputs;
  /// What `readInputs` gives.
  std::vector<tw_tensor> readTensors;
  std::vector<const tw_tensor *> readPointers;
  /// For each entry, whether the current call lets it grow in place.
  std::vector<bool> growing;
  std::vector<size_t> gates;
  /// The copies that undo what the current call may have written.
  std::vector<Storage::Move> undoing;
  bool onlyAppends = false;
  Gpu *device = nullptr;
  /// The rows that each growing tensor should have room for.
  int64_t room = 0;
  bool isOutgrown = false;
};

} // namespace tw::rt
