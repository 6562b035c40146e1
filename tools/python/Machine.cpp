// What the C API tells about the machine.

#include "tools/python/Binding.h"

namespace tw::python {
namespace {

nb::tuple lastRun() {
  return nb::make_tuple(toText(tw_last_run_device()), toText(tw_last_run_fallback()));
}

nb::tuple describe(const tw_cpu_info &cpu) {
  return nb::make_tuple(cpu.arch, nb::tuple(toText(cpu.features).attr("split")()), cpu.l1_bytes,
                        cpu.l2_bytes, cpu.l3_bytes, cpu.cores);
}

nb::tuple describe(const tw_gpu_info &gpu) {
  return nb::make_tuple(gpu.device, toText(gpu.name), toText(gpu.driver), gpu.language,
                        toText(*gpu.arch ? gpu.arch : nullptr), toText(gpu.problem),
                        gpu.compute_units, gpu.memory_bytes, gpu.max_allocation_bytes,
                        gpu.max_group_size, gpu.shared_bytes, gpu.has_f64);
}

nb::tuple describeMachine() {
  auto *machine = callForObject<tw_machine>(tw_describe_machine);
  Owned<tw_machine, tw_machine_free> owner(machine);
  nb::list gpus;
  nb::list missing;
  for (size_t index = 0; const tw_gpu_info *gpu = tw_machine_gpu(machine, index); ++index)
    gpus.append(describe(*gpu));
  for (size_t index = 0; const tw_missing_api *api = tw_machine_missing(machine, index); ++index)
    missing.append(nb::make_tuple(api->api, toText(api->reason), toText(api->fix)));
  return nb::make_tuple(describe(*tw_machine_cpu(machine)), gpus, missing);
}

nb::tuple measureCeilings(size_t threads) {
  tw_ceilings ceilings{.struct_size = sizeof(tw_ceilings)};
  check(callReleased([&] { return tw_measure_ceilings(threads, &ceilings); }));
  return nb::make_tuple(ceilings.flops_per_second, ceilings.bytes_per_second);
}

} // namespace

void bindMachine(nb::module_ &module) {
  module.def("last_run", lastRun);
  module.def("describe_machine", describeMachine);
  module.def("measure_ceilings", measureCeilings);
}

} // namespace tw::python
