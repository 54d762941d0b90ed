"""phiblas.torch, against PyTorch's checkers and its own operations."""

import copy
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from adapted import CASES
from processes import output_of

import phiblas as pb

torch = pytest.importorskip("torch")
adapter = pytest.importorskip("phiblas.torch")

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
assert_close = partial(torch.testing.assert_close, rtol=1e-9, atol=1e-9)


def leaves(case, batch=()):
    return [torch.tensor(array, requires_grad=True) for array in case.operands(batch)]


def both(case):
    def theirs(*tensors):  # PyTorch's products do not promote
        dtype = torch.complex128 if "D" in case.dtypes else torch.float64
        return case.theirs(torch, *[tensor.to(dtype) for tensor in tensors])

    return partial(case.ours, adapter), theirs


def loss_of(function):
    """Real, and not a polynomial in any operand."""
    return lambda *tensors: (function(*tensors) + 0.5).abs().square().log1p().sum()


def nested_gradients(function, tensors, order):
    loss = loss_of(function)(*tensors)
    for _ in range(order):
        gradients = torch.autograd.grad(loss, tensors, create_graph=True)
        loss = sum(loss_of(torch.clone)(gradient) for gradient in gradients)
    return gradients


@every_case
def test_pytorchs_checkers(case):
    ours, theirs = both(case)
    tensors = leaves(case)
    assert_close(ours(*tensors), theirs(*tensors))
    assert torch.autograd.gradcheck(ours, tensors, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ours, tensors, check_fwd_over_rev=True, fast_mode=True)


@every_case
def test_third_order_and_for_products_the_fifth(case):
    order = 5 if case.is_linear else 3
    assert_close(*[nested_gradients(f, leaves(case), order) for f in both(case)])


@every_case
def test_grad_and_vmap_in_either_order(case):
    func, singles = torch.func, [tensor.detach() for tensor in leaves(case)]
    every = tuple(range(len(singles)))
    for mapped in [every, *zip(every, strict=True)]:
        axes = tuple(-1 if i in mapped else None for i in every)
        tensors = [
            single if axis is None else many.detach().movedim(0, -1)
            for single, many, axis in zip(singles, leaves(case, (3,)), axes, strict=True)
        ]
        for transform in (
            lambda f: func.vmap(f, axes),  # noqa: B023
            lambda f: func.vmap(func.grad(loss_of(f), every), axes),  # noqa: B023
            lambda f: func.grad(loss_of(func.vmap(f, axes)), every),  # noqa: B023
        ):
            assert_close(*[transform(f)(*tensors) for f in both(case)])


@every_case
def test_nested_forward_mode(case):
    tensors = tuple(tensor.detach() for tensor in leaves(case))

    def along(function):
        return lambda *at: torch.func.jvp(function, at, tuple(t.cos() for t in at))[1]

    assert_close(*[along(along(along(f)))(*tensors) for f in both(case)])


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].dtypes == "d"])
def test_hessians(name):
    func, tensors = torch.func, [tensor.detach() for tensor in leaves(CASES[name])]
    for outer, inner in [(func.jacfwd, func.jacrev), (func.jacrev, func.jacfwd), [func.jacfwd] * 2]:
        assert_close(*[outer(inner(loss_of(f), 1), 0)(*tensors) for f in both(CASES[name])])


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("one operand twice", [(5, 5), (9001, 5, 5)]),
        ("outer unary", [(37, 45, 71), (45,)]),
        ("layer", [(7, 501, 33), (33, 45), (45,), (7, 501, 45)]),
        ("layer", [(3, 90, 700), (700, 650), (650,), (3, 90, 650)]),
        ("scaled layer", [(3001, 19), (19, 40), (40,), (3001, 1), (40,)]),
        ("complex layer", [(3001, 19), (19, 40), (40,)]),
    ],
)
def test_arrays_that_are_cut_into_slices(threads, name, shapes):
    case = CASES[name]._replace(shapes=shapes)
    for order in (1, 2, 3):
        found, wanted = (nested_gradients(f, leaves(case), order) for f in both(case))
        for ours, theirs in zip(found, wanted, strict=True):
            assert (ours - theirs).abs().max() <= 1e-9 * theirs.abs().max()


def test_the_fourth_order_raises_unless_it_is_zero():
    x = torch.tensor([0.3, -0.4], dtype=torch.float64, requires_grad=True)

    def layer(name):
        return lambda x: adapter.fused_elemwise_activation(x, 0.1, (name, "add"))

    with pytest.raises(NotImplementedError, match="order 4"):
        nested_gradients(layer("tanh"), [x], 4)
    assert_close(
        *[nested_gradients(f, [x], 5) for f in (layer("relu"), lambda x: (x + 0.1).relu())]
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.complex64])
def test_results_and_gradients_keep_the_dtype(dtype):
    x, y = (torch.ones(shape, dtype=dtype, requires_grad=True) for shape in [(1024, 2), (2, 3)])
    result = adapter.fused_matmul(x, y, bias=1.0)
    result *= 2
    result.backward(torch.ones_like(result))
    assert result.dtype == y.grad.dtype == dtype
    assert (result == 6).all() and (x.grad == 6).all() and (y.grad == 2048).all()
    wider = torch.promote_types(dtype, torch.float64)
    assert adapter.matmul(x, y, out_dtype=wider).dtype == wider


def test_constants_of_any_kind():
    y = torch.ones(2, 2, dtype=torch.float64, requires_grad=True)
    reversed_array = np.broadcast_to(np.array([4, 2], ">f4")[::-1], (3, 2))
    aliased = reversed_array.astype(np.ulonglong)
    for x in (reversed_array, reversed_array.tolist(), torch.tensor([[2, 4]] * 3), aliased):
        [gradient] = torch.autograd.grad(adapter.matmul(x, y).sum(), y)
        assert gradient.tolist() == [[6, 6], [12, 12]]
    assert adapter.fused_elemwise_activation(1.0, 2.0, ("relu", "add")) == torch.tensor(3.0)
    assert not adapter.fused_matmul(y, y, out_dtype=torch.int8).requires_grad


def test_conjugated_and_negated_views():
    x = torch.randn(3, 3, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: adapter.matmul(x.mH, x.conj().imag).conj(), x)
    assert_close(adapter.matmul(x.mH, x.conj().imag), x.mH @ (-x.imag + 0j))


def test_conj_and_adjoint_keep_the_derivative():
    x = torch.randn(3, 3, dtype=torch.complex128, requires_grad=True)

    def product(x):
        return adapter.matmul(pb.adjoint(x), pb.conj(x.mH))

    assert_close(product(x), x.mH @ x.T)
    assert torch.autograd.gradcheck(product, x, check_forward_ad=True)
    np.testing.assert_allclose(pb.matmul(pb.conj(x.detach()), np.eye(3)), x.detach().numpy().conj())


def test_an_operand_that_backward_does_not_read_may_change():
    x = torch.ones(2, 2, requires_grad=True)
    hidden = x * 1
    hidden += adapter.matmul(hidden, torch.ones(2, 2))
    hidden.sum().backward()
    assert (x.grad == 3).all()


def test_empty_operands_have_zero_gradients():
    x, y = torch.ones(0, 3, requires_grad=True), torch.ones(3, 2, requires_grad=True)
    (
        adapter.multi_dot([x, y, y.T]).sum() + adapter.fused_matmul(x, y, activation="gelu").sum()
    ).backward()
    assert x.grad.shape == (0, 3) and y.grad.tolist() == [[0, 0]] * 3


def test_operands_are_not_copied():
    x = torch.ones(2000, 1000, dtype=torch.complex64).mH
    # The profiler starts first: its imports would be traced too.
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        try:
            result = adapter.matmul(x, x[0])
            assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
        finally:
            tracemalloc.stop()
    assert max(event.cpu_memory_usage for event in profile.events()) < x.nbytes / 2
    assert (result == 2000).all()


def test_calls_that_record_nothing():
    x, y = torch.randn(5, 3, 3, dtype=torch.float64), torch.randn(3, 3, dtype=torch.float64)
    assert_close(adapter.matmul(x, y), x @ y)
    y.requires_grad_()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            result = adapter.fused_matmul(x, y, activation="tanh")
        assert not result.requires_grad
        assert_close(result, (x @ y).tanh())
    with torch.no_grad(), torch.autograd.forward_ad.dual_level():
        dual = adapter.matmul(torch.autograd.forward_ad.make_dual(x, 2 * x), y)
        assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, 2 * x @ y)


def test_refusals():
    x = torch.ones(2, 2, requires_grad=True)
    for other in (x.to("meta"), x.to_sparse()):
        with pytest.raises(TypeError, match="expected a dense tensor on the CPU"):
            adapter.matmul(x, other)
    with pytest.raises(ValueError, match="expected equal inner sizes"):
        adapter.matmul(x, torch.ones(3))
    with pytest.raises(TypeError, match="alpha"):
        adapter.matmul(x, x, alpha=x)
    with pytest.raises(TypeError, match="expected them stacked"):
        adapter.matmul([x[0], x[1]], x)
    with pytest.raises(TypeError, match=r"y has dtype torch\.float8"):
        adapter.matmul(x, x.to(torch.float8_e5m2))
    with pytest.raises(NotImplementedError, match="cannot be traced"):
        torch.func.linearize(lambda x: adapter.matmul(x, x), torch.ones(2))
    changed = x * 2
    result = adapter.matmul(changed, x)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_module_that_holds_a_function_can_be_copied():
    module = torch.nn.Module()
    module.multiply = adapter.matmul
    assert copy.deepcopy(module).multiply(torch.ones(2), torch.ones(2)) == 2


@pytest.mark.parametrize("imports", ["torch, phiblas.torch", "phiblas.torch, torch"])
def test_either_import_order(imports):
    source = f"""
        import {imports}
        threads, x = torch.get_num_threads(), torch.ones(20000, 4, 4, requires_grad=True)
        assert torch.func.grad(lambda x: phiblas.torch.matmul(x, x))(torch.ones(1)) == 2
        for _ in range(10):
            phiblas.torch.matmul(x * 1, x).sum().backward()
        print(x.grad.mean().item(), torch.get_num_threads() == threads)
    """
    assert output_of(source) == "80.0 True"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("records", [False, True])
def test_a_compiled_function_gives_the_same(dtype, records):
    def step(x):
        product = 2 * adapter.fused_matmul(x, x, activation="tanh")
        return torch.autograd.grad(product.sum(), x)[0] if records else product

    x = torch.linspace(-1, 1, 9, dtype=dtype).reshape(3, 3).requires_grad_(records)
    assert torch.equal(torch.compile(step, backend="eager")(x), step(x))


def test_the_functions_can_be_pickled():
    for name in adapter.__all__:
        function = getattr(adapter, name)
        assert pickle.loads(pickle.dumps(function)) is function
