"""LLVM assembly as machine code for this processor."""


class MachineCode:
    """A compiled module. Its functions can be called for as long as this object lives.

    `level` is LLVM's, from 0 to 3. No level contracts or reorders floating-point operations.
    """

    def __init__(self, assembly: str, *, level: int) -> None:
        import llvmlite.binding as llvm  # slow to load, and only models need it

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=level, jit=True
        )
        module = llvm.parse_assembly(assembly)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if level:
            options = llvm.create_pipeline_tuning_options(speed_level=level)
            builder = llvm.create_pass_builder(machine, options)
            builder.getModulePassManager().run(module, builder)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        """Where the function of that name starts."""
        return int(self._engine.get_function_address(function))
