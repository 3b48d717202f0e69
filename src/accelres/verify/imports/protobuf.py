"""Detect code that protoc generated and that the locked protobuf runtime refuses."""

from packaging.version import Version

from accelres.verify.imports import values
from accelres.verify.imports.modules import ModuleSystem
from accelres.verify.imports.values import Class, Frame, Function
from accelres.verify.report import Break

PACKAGE = "protobuf"
VALIDATOR = "ValidateProtobufRuntimeVersion"
_SWITCH = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"


def refusal(function: Function, modules: ModuleSystem, caller: Frame) -> Break | None:
    """Return a break if the function that raised is protobuf's version check, which code from protoc 26 on calls."""
    if function.name != VALIDATOR:
        return None
    return modules.broken("generated", caller, "its version", PACKAGE)


def check_construction(made: Class, modules: ModuleSystem, frame: Frame) -> None:
    """Fail if code from before protoc 3.19 builds a descriptor, which the compiled runtime of protobuf 4 forbids."""
    home = made.module
    if not (home and home.owner and home.name == "google.protobuf.descriptor" and frame.module.name.endswith("_pb2")):
        return
    is_compiled = any(path.startswith("google/_upb/") for path in home.owner.paths)
    is_strict = is_compiled and Version(home.owner.version).major >= 4 and _SWITCH not in modules.changed_variables
    if is_strict and made.name in ("FieldDescriptor", "EnumValueDescriptor"):
        frame.fail(values.builtin_lineage("TypeError"), modules.broken("generated", frame, "its descriptors", PACKAGE))
