"""The dispatch table, `explain`, `show_config`, and the examples in the docs."""

import doctest
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from arrays import random
from reference import ROLES, assert_close, expected

import phiblas as pb
from phiblas import backends

ROOT = Path(__file__).parents[1]


class Boxed:
    """An array of another library."""

    def __init__(self, values):
        self.values = np.asarray(values)
        self.shape, self.ndim, self.dtype = self.values.shape, self.values.ndim, self.values.dtype


class EinsumPlan(backends.Plan):
    def __init__(self, program):
        self.program = program

    def run(self, operands, outs, alpha, beta):
        def term(view):
            values = operands[view.slot].values.reshape(view.shape)
            return values.conj() if view.conjugated else values, [a + 8 for a in view.labels]

        results = [None] * len(outs)
        for out, pairs, conjugates_alpha in self.program.steps:
            kept = [a + 8 for a, size in zip(out.labels, out.shape, strict=True) if size != 1]
            total = sum(np.einsum(*term(a), *term(b), kept) for a, b in pairs)
            total = total * (np.conj(alpha) if conjugates_alpha else alpha)
            index = out.slot - len(operands)
            results[index] = Boxed(total.reshape(self.program.results[index].shape))
        return tuple(results)


class EinsumBackend(backends.Backend):
    name = "einsum"

    def adopt(self, value, name):
        return value if isinstance(value, Boxed) else Boxed(value)

    def plan(self, program, call):
        return EinsumPlan(program)


def test_another_back_end_runs_the_same_programs():
    backends.register(Boxed, EinsumBackend())
    shapes = {"x": (4, 1, 3, 2), "y": (5, 3, 6), "out": (4, 5, 2, 6)}
    arguments = [random(shapes[role], complex, seed) for seed, role in enumerate(ROLES)]
    options = {"transpose_x": True, "alpha": 1 + 2j}
    mixed = [arguments[0], pb.conj(Boxed(arguments[1].conj())), *map(Boxed, arguments[2:])]
    results = pb.matmul_triple_grad(*mixed, **options)
    for result, bounds in zip(results, expected(3, arguments, **options), strict=True):
        assert_close(result.values, *bounds)


def test_a_program_refuses_an_array_of_another_size():
    program = pb.explain(pb.matmul, np.ones(1000), np.ones(1000)).program
    with pytest.raises(ValueError, match="cannot reshape"):
        backends.run_program(program, (np.ones(1000), np.ones(1)))


def test_explain_shows_the_folding_and_runs_nothing():
    x, y, out = np.ones((500, 4, 8)), np.ones((8, 6)), np.zeros((500, 4, 6))
    text = str(pb.explain(pb.matmul, x, y, out=out))
    for line in ("batch=1 M=2000 N=6 K=8", "operations: 192000 flops", "copies: none"):
        assert line in text
    for heading in ("kernel: ", "threads: ", "scratch: "):
        assert heading in text
    assert not out.any()
    [step] = pb.explain(pb.matmul_grad, x, y, out, needs=(False, True)).steps
    assert step.sizes[3] == 2000


def test_explain_returns_the_plan_that_calls_share():
    a = np.ones((7, 7))
    assert pb.explain(pb.matmul, a, a) is pb.explain(pb.matmul, a.copy(), a.copy())
    assert "copies: out (its out overlaps an operand" in str(pb.explain(pb.matmul, a, a, out=a))


def test_explain_refuses_what_the_call_would():
    with pytest.raises(ValueError, match="equal inner sizes"):
        pb.explain(pb.matmul, np.ones(2), np.ones(3))
    with pytest.raises(TypeError, match="expected a phiblas operation"):
        pb.explain(np.matmul, np.ones(2), np.ones(2))
    assert pb.matmul(np.ones(2), np.ones(2)) == 2


def test_show_config(capsys):
    pb.show_config()
    shown = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert shown["phiblas"] == pb.__version__
    assert shown["NumPy"] == np.__version__
    assert shown["threads"].startswith(str(pb.get_num_threads()))
    assert shown["back ends"].startswith("cpu (ndarray)")
    assert {"SciPy", "BLAS", "instruction set"} <= shown.keys()


def run_examples(text, name):
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "pb": pb}, name, None, 0)
    return doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)


def test_examples_in_docstrings_and_docs():
    texts = {name: getattr(pb, name).__doc__ for name in pb.__all__}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        texts[page.name] = page.read_text().replace("```", "")
    for adapter in filter(find_spec, ["autograd", "torch"]):
        texts[adapter] = import_module(f"phiblas.{adapter}").__doc__
    outcomes = [run_examples(text, name) for name, text in texts.items()]
    assert sum(outcome.failed for outcome in outcomes) == 0
    assert sum(outcome.attempted for outcome in outcomes) > 0
