"""Runs models in ONNX Runtime's CPU provider. The package is imported only when a model has to run."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rewrite.backends.base import Backend, CannotLoad, CannotRun, Session
from rewrite.backends.empty_sequences import guard_recurrent_layers
from rewrite.backends.older_opset import at_older_opset, standard_opset
from rewrite.dialects.onnx.messages import SCHEMA_TYPES
from rewrite.dialects.onnx.package import onnx

_PROVIDER = "CPUExecutionProvider"
_OPEN_ENDED = 2**31 - 1  # the last version of a kernel that has no successor yet
_BODY_NEEDS = {"Bernoulli": "RandomUniformLike", "SwiGLU": "Swish"}  # for operators that run as their function body
# Its exceptions carry no fields, so only their text tells a missing kernel from a bad input.
_UNSUPPORTED = ("NOT_IMPLEMENTED", "not a registered", "No Op registered", "not supported", "not implemented", "Opset ")
# A place in its sources with the C++ function there, and the words around a node's name.
_CLUTTER = re.compile(
    r"/onnxruntime_src\S*(?: [^(]*::[^(]*\([^)]*\)(?: const)?)?|Non-zero status code returned|Name:''"
)
_KERNEL_EVENT = re.compile(r'"name" *: *"([^"]*)_kernel_time"')


class OnnxRuntime(Backend):
    def load(self, model: bytes | Path) -> Session:
        """Load a model. A fragment whose opset is too new runs at an older one, if it means the same there."""
        if isinstance(model, bytes) and (b"LSTM" in model or b"GRU" in model):  # a file is guarded when it is written
            message = onnx.ModelProto.FromString(model)
            guard_recurrent_layers(message)
            model = message.SerializeToString()
        try:
            return self._open(model)
        except CannotLoad:
            if isinstance(model, Path):
                raise
            message = onnx.ModelProto.FromString(model)
            if standard_opset(message) <= newest_opset():
                raise
        # Each release of onnx brings an opset that ONNX Runtime learns only months later.
        if older := at_older_opset(message, newest_opset()):
            with suppress(CannotLoad):  # the older operators may lack one of its element types
                return self._open(older)
        raise CannotLoad(f"the installed version runs opsets up to {newest_opset()}", lacks_kernel=True)

    def trace(self, model: Path, feeds: Mapping[str, np.ndarray]) -> set[str]:
        session = self._open(model, profile=model.with_suffix(""))
        session.run(feeds)
        with session.end_profiling().open(errors="replace") as events:  # one a line; a long loop makes very many
            return {name for event in events for name in _KERNEL_EVENT.findall(event)}

    def _open(self, model: bytes | Path, profile: Path | None = None) -> "_Session":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1 if isinstance(model, bytes) else 0  # a whole model gets every core
        options.log_severity_level, options.enable_cpu_mem_arena = 4, False
        if profile:
            options.enable_profiling, options.profile_file_prefix = True, str(profile)
        source = model if isinstance(model, bytes) else str(model)
        try:
            return _Session(onnxruntime.InferenceSession(source, options, providers=[_PROVIDER], enable_fallback=False))
        except Exception as error:  # its exceptions have no common base
            raise _translated(CannotLoad, error) from None

    def newest_opset(self) -> int:
        return newest_opset()

    def has_kernel(self, op: str, opset: int) -> bool:
        if not op.isascii() or not onnx.defs.has(op, opset):
            return False
        schema = onnx.defs.get_schema(op, opset)
        if schema.has_function or schema.has_context_dependent_function:  # type: ignore[attr-defined]
            return True
        return bool(self._kernels_at(op, opset))

    def lags(self, op: str, opset: int) -> bool:
        op = _BODY_NEEDS.get(op, op)
        if op == "Swish":  # it has no kernel, and its body serves only the opset that introduced it
            return opset > 24
        return bool(self._kernels[op]) and onnx.defs.has(op, opset) and not self._kernels_at(op, opset)

    def kernel_types(self, op: str, opset: int) -> Mapping[str, Collection[str]]:
        types = defaultdict[str, set[str]](set)
        for kernel in self._kernels_at(op, opset):
            for variable, names in kernel.type_constraints.items():
                types[variable].update(SCHEMA_TYPES[name] for name in names if name in SCHEMA_TYPES)
        for taken in types.values():
            if "float32" in taken:  # it adds the Casts for float16 by itself
                taken.add("float16")
        return types

    def _kernels_at(self, op: str, opset: int) -> list[Any]:
        since = onnx.defs.get_schema(op, opset).since_version
        spans = ((kernel, *kernel.version_range) for kernel in self._kernels[op])
        return [kernel for kernel, first, last in spans if first == since or first < since <= last < _OPEN_ENDED]

    @cached_property
    def _kernels(self) -> defaultdict[str, list[Any]]:
        from onnxruntime.capi._pybind_state import get_all_opkernel_def

        kernels = defaultdict(list)
        for kernel in get_all_opkernel_def():
            if kernel.provider == _PROVIDER and not kernel.domain:
                kernels[kernel.op_name].append(kernel)
        return kernels


class _Session(Session):
    def __init__(self, session: Any) -> None:
        self._session = session

    def run(self, feeds: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None) -> list[Any]:
        try:
            return self._session.run(outputs, dict(feeds))
        except Exception as error:
            raise _translated(CannotRun, error) from None

    def end_profiling(self) -> Path:
        return Path(self._session.end_profiling())


@cache
def newest_opset() -> int:
    """Return the newest opset that the installed ONNX Runtime loads."""
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    return max(schema.since_version for schema in get_all_operator_schema() if not schema.domain)


def _translated(kind: type[CannotRun], error: Exception) -> CannotRun:
    """Turn an exception of ONNX Runtime into ours, without its codes and the paths of its sources and our files."""
    text = str(error)
    reason = " ".join(_CLUTTER.sub(" ", text.split(" : ", 3)[-1].rpartition(".onnx failed:")[2]).split())[:300]
    return kind(reason, lacks_kernel=any(mark in text for mark in _UNSUPPORTED))
