"""Programs of operators, and the calls that run operators and programs."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from octavo._errors import invalid
from octavo._operators import Operator, RawOps
from octavo._protos import OPERATORS, Call, Message, message_class
from octavo._tensors import Array, Value, read_tensor, to_integers, type_number, write_tensor


class Program:
    """Operators whose outputs feed one another, which run in one round trip and are fused.

        program = octavo.Program()
        x = program.input("x", "uint8", [None, 64])
        program.output("y", program.raw_ops.MatMulInteger(a=x, b=weights))
        outputs = client.prepare(program).run({"x": rows})

    Building one needs no server, and is not thread-safe.
    """

    def __init__(self) -> None:
        self.raw_ops: RawOps[Value, tuple[Value, Value, Value]] = RawOps(self._append)
        self._message = message_class("octavo.v1.Program")()
        self._output_names: list[str] = []

    def input(self, name: str, dtype: object, shape: Sequence[int | None]) -> Value:
        """Declares a tensor that each run supplies. None or -1 in `shape` is any size."""
        what = f"input {name!r}"
        sizes = to_integers(
            [-1 if size is None else size for size in shape], f"the shape of {what}"
        )
        number = type_number(dtype, f"the type of {what}")
        self._message.inputs.add(name=name, type=number, shape=sizes.tolist())
        return Value(name, self)

    def output(self, name: str, value: Value) -> None:
        """Makes each run return `value` under `name`."""
        self._check_owner(value, f"output {name!r}")
        if name in self._output_names:
            raise invalid(f"output {name!r} is already defined")
        self._message.outputs.append(value.name)
        self._output_names.append(name)

    def _check_owner(self, value: object, what: str) -> None:
        if not isinstance(value, Value) or value.program is not self:
            raise invalid(f"{what} must be a value of this program")

    def _append(self, operator: Operator, arguments: dict[str, Any]) -> Value | tuple[Value, ...]:
        for keyword, argument in arguments.items():
            if isinstance(argument, Value):
                self._check_owner(argument, f"{operator.name}: {keyword}")
        index = len(self._message.operations)
        names = [f"%{index}.{output}" for output in range(operator.outputs)]
        operation = message_class("octavo.v1.Operation")(outputs=names)
        operator.encode(operation, arguments)
        self._message.operations.append(operation)
        values = tuple(Value(name, self) for name in names)
        return values if len(values) > 1 else values[0]


def operator_call(operator: Operator, arguments: Mapping[str, Any]) -> Call[Any]:
    for keyword, argument in arguments.items():
        if isinstance(argument, Value):
            raise invalid(f"{operator.name}: {keyword} belongs to a program; use its raw_ops")
    request = message_class("octavo.v1.RunRequest")()
    operator.encode(request.operation, arguments)

    def read(reply: Message) -> Array | tuple[Array, ...]:
        arrays = tuple(map(read_tensor, reply.outputs))
        return arrays if len(arrays) > 1 else arrays[0]

    return Call(OPERATORS, "Run", request, read)


class ProgramCalls:
    """The calls for a program as it was when this was made.

    A server keeps any program that is sent whole, so that is how a lost one is prepared again. With
    several replicas the repeat goes to the next in turn, and not to the one that lacks it. So while
    misses recur, ever more of the calls after each one carry the program too.
    """

    _MAX_RESENDS = 63
    _MISSES_RECUR_WITHIN_S = 60

    def __init__(self, program: Program) -> None:
        self._prepare = message_class("octavo.v1.PrepareRequest")(program=program._message)
        self._output_names = tuple(program._output_names)
        self._resends_left = 0
        self._resends_after_next_miss = 0
        self._last_miss = 0.0

    def prepare(self) -> Call[str]:
        return Call(OPERATORS, "Prepare", self._prepare, lambda reply: reply.handle)

    def run(self, inputs: Mapping[str, ArrayLike], handle: str = "") -> Call[dict[str, Array]]:
        request = message_class("octavo.v1.RunRequest")()
        if handle and self._resends_left <= 0:
            request.handle = handle
        else:
            self._resends_left -= 1
            request.program.CopyFrom(self._prepare.program)
        for name, value in inputs.items():
            write_tensor(request.inputs[name], value, f"input {name!r}")
        return Call(OPERATORS, "Run", request, self._read)

    def run_after_miss(self, inputs: Mapping[str, ArrayLike]) -> Call[dict[str, Array]]:
        call = self.run(inputs)
        now = time.monotonic()
        recurs = now - self._last_miss < self._MISSES_RECUR_WITHIN_S
        self._resends_left = self._resends_after_next_miss if recurs else 0
        self._resends_after_next_miss = min(2 * self._resends_left + 1, self._MAX_RESENDS)
        self._last_miss = now
        return call

    def _read(self, reply: Message) -> dict[str, Array]:
        return dict(zip(self._output_names, map(read_tensor, reply.outputs), strict=True))
