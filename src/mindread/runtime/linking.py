"""Calls from one compiled function to another by its address.

One that is called by name is compiled into its caller, whether or not the call is ever reached. One that is called
by address is compiled when somebody asks for the address, and only once, however many callers it has.
"""

from typing import Any

import numba
from numba import types
from numba.core import cgutils

from mindread.runtime.lanes import intrinsic


def address_of(function: Any, *examples: Any) -> int:
    """Where this process has a `routine`, compiled for the examples' types. It must be called with just those."""
    kinds = tuple(map(numba.typeof, examples))
    function.compile(kinds)
    compiled = function.overloads[kinds]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _caller(returned: Any) -> Any:
    @intrinsic
    def call(typing: Any, address: Any, *arguments: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds, convention = list(signature.args[1]), context.call_conv
            function = builder.inttoptr(values[0], convention.get_function_type(returned, kinds).as_pointer())
            return convention.call_function(
                builder, function, returned, kinds, cgutils.unpack_tuple(builder, values[1])
            )[1]

        return returned(types.int64, types.StarArgTuple.from_types(arguments)), build

    return call


# Each takes an address and then the arguments. The routine must return a float, two floats or nothing, in turn.
call_at = _caller(types.float64)
pair_at = _caller(types.UniTuple(types.float64, 2))
run_at = _caller(types.none)
