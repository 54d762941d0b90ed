"""What it takes to add a back end for another library's arrays."""

from ._native.dispatch import Backend, Plan, register, run_program
from ._program import Call, Contract, MapReduce, Node, Program, Result, View, Window

__all__ = [
    "Backend",
    "Call",
    "Contract",
    "MapReduce",
    "Node",
    "Plan",
    "Program",
    "Result",
    "View",
    "Window",
    "register",
    "run_program",
]
