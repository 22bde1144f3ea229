"""PyTorch, CuPy and JAX, on the CPU and on a GPU. Each test is skipped where its library or device is missing."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import loopglass

# JAX would otherwise take most of the GPU's memory from the other two.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

A = np.arange(70 * 120, dtype=np.float32).reshape(70, 120)
# Keeps a stream busy for long enough that work on any other would overtake it.
TURNS = 20_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    if not cupy.cuda.is_available():
        pytest.skip("there is no GPU")
    return cupy


def test_torch_tensors_stay_where_they_lie(kernels, torch, device):
    whole = torch.from_numpy(A).to(device)
    for a in (whole, whole.T, whole[3:, 1::3], whole[:0], whole[0].expand(5, 120), whole.bfloat16(), whole > 99):
        b = kernels.transpose(a)
        assert (b.device, b.dtype) == (a.device, a.dtype) and torch.equal(b, a.T)
    y = torch.ones(10, device=device)
    kernels.axpy(2, torch.arange(5.0, device=device), y[1::2])
    assert y.tolist() == [1, 1, 1, 3, 1, 5, 1, 7, 1, 9]
    assert [each.item() for each in kernels.extremes(whole.ravel())] == [0, A.max()]
    assert kernels.ramp(False, y=torch.empty(3, dtype=torch.int16, device=device), T=torch.int16).tolist() == [0, 1, 2]


def test_torch_gradients_are_not_lost_silently(kernels, torch):
    weights = torch.nn.Parameter(torch.ones(2, 3))
    with pytest.raises(loopglass.InputError, match="detach"):
        kernels.transpose(weights)
    with torch.no_grad():
        assert kernels.transpose(weights).shape == (3, 2)
    with pytest.raises(loopglass.InputError, match="`a`"):
        kernels.transpose(torch.ones(2, 3, device="meta"))


def test_an_error_leaves_the_next_call_clean(kernels, torch, device):
    x, at = torch.arange(3.0, device=device), torch.tensor([2, 9], dtype=torch.int32, device=device)
    with pytest.raises(loopglass.KernelError, match="index 9"):
        kernels.gather(x, at)
    at[1] = 0
    assert kernels.gather(x, at).tolist() == [2, 0]


@pytest.mark.usefixtures("gpu")
def test_torch_calls_queue_on_the_current_stream_and_do_not_wait(kernels, torch):
    x, y = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    kernels.axpy(2, x, y)
    x.fill_(0)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20 * TURNS)
        x.fill_(3)
        kernels.axpy(2, x, y)
        assert not stream.query()
        assert y.sum().item() == 6000


@pytest.mark.usefixtures("gpu")
def test_a_warm_call_can_be_captured_in_a_graph(kernels, torch):
    x, y = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
    kernels.axpy(1, x, y)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernels.axpy(1, x, y)
    for _ in range(3):
        graph.replay()
    assert y.sum().item() == 4000


@pytest.mark.usefixtures("gpu")
def test_threads_use_their_own_streams(kernels, torch):
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.arange(1 << 20, device="cuda", dtype=torch.float32) + seed
            return all(kernels.extremes(x).low.item() == seed for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.usefixtures("gpu")
def test_host_arrays_go_to_a_gpu_only_when_asked(kernels, torch):
    with pytest.raises(loopglass.InputError, match="`x` on the CPU"):
        kernels.axpy(1, torch.ones(3), torch.ones(3, device="cuda"))
    for a in (A, A[::-1, 1::3]):
        np.testing.assert_array_equal(kernels.transpose.using(on="cuda")(a), a.T)


@pytest.mark.usefixtures("gpu")
def test_bench_and_timers_see_the_gpu(kernels, torch):
    bench = kernels.transpose.bench(torch.from_numpy(A).cuda())
    assert bench.device == torch.cuda.get_device_name() and all(variant.verified for variant in bench.variants)
    timers = loopglass.Timers()
    with timers("sleep"):
        torch.cuda._sleep(5 * TURNS)
    assert torch.cuda.current_stream().query()


def test_cupy_arrays_stay_where_they_lie(kernels, cupy):
    whole = cupy.asarray(A)
    for a in (whole, whole.T, whole[::-1, ::-3], whole[:0], whole.astype("int8"), whole.astype("float64")):
        b = kernels.transpose(a)
        assert isinstance(b, cupy.ndarray)
        np.testing.assert_array_equal(b.get(), a.get().T, strict=True)
    assert [each.item() for each in kernels.extremes(whole.ravel())] == [0, A.max()]


def test_cupy_calls_queue_on_the_current_stream_and_do_not_wait(kernels, cupy):
    x, y, state = cupy.zeros(1000, "float32"), cupy.zeros(1000, "float32"), cupy.ones(1, "uint64")
    kernels.axpy(2, x, y)
    kernels.churn(TURNS, state)
    x += 0
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        kernels.churn(TURNS, state)
        x += 3
        kernels.axpy(2, x, y)
        assert not stream.done
        assert y.get().sum() == 6000


@pytest.mark.usefixtures("gpu")
def test_libraries_on_different_streams_can_be_mixed(kernels, torch, cupy):
    x, y = torch.zeros(1000, device="cuda"), cupy.zeros(1000, "float32")
    kernels.axpy(2, x, y)
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(5 * TURNS)
        x.fill_(3)
        kernels.axpy(2, x, y)
        assert y.get().sum() == 6000


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_jax_arrays_are_read_and_never_written(kernels, platform):
    jax = pytest.importorskip("jax")
    try:
        place = jax.devices(platform)[0]
    except RuntimeError:
        pytest.skip("JAX sees no GPU")
    a = jax.device_put(A, place) * 2
    b = kernels.transpose(a)
    assert isinstance(b, jax.Array) and b.device == place
    np.testing.assert_array_equal(b + 1, 2 * A.T + 1)
    assert [float(each) for each in kernels.extremes(a.ravel() + 1)] == [1, 2 * A.max() + 1]
    assert float(jax.numpy.zeros((), "float32", device=place)) == 0
    with pytest.raises(loopglass.InputError, match=r"`y`.*read-only"):
        kernels.axpy(1, a[0], a[1])
    with pytest.raises(loopglass.InputError, match="jit"):
        jax.jit(kernels.transpose)(a)
