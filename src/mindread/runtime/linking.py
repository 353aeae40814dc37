"""Calls from one kernel to another by its address.

A kernel that is called by name is compiled into its caller, whether or not the call is ever reached. One that is called
by address is compiled when somebody asks for the address, and only once, however many callers it has.
"""

from typing import Any

import numba
from numba import types
from numba.core import cgutils

from mindread.runtime.lanes import intrinsic

_ADDRESSES: dict[Any, int] = {}


def address_of(kernel: Any, *examples: Any) -> int:
    """Where this process has a kernel that returns a float. Its arguments must always be of the examples' types."""
    if kernel not in _ADDRESSES:
        kinds = tuple(map(numba.typeof, examples))
        kernel.compile(kinds)
        compiled = kernel.overloads[kinds]
        assert compiled.signature.return_type == types.float64
        _ADDRESSES[kernel] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _ADDRESSES[kernel]


@intrinsic
def call_at(typing: Any, address: Any, *arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = list(signature.args[1]), context.call_conv
        function = builder.inttoptr(values[0], convention.get_function_type(types.float64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        return convention.call_function(builder, function, types.float64, kinds, given)[1]

    return types.float64(types.int64, types.StarArgTuple.from_types(arguments)), build
