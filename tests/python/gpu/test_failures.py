"""What a missing GPU, too little memory and a bad index get."""

import ctypes.util
import shutil

import numpy as np
import pytest

import supple
from tests.python.built import BUILD
from tests.python.gpu import emulator
from tests.python.gpu.support import in_new_process, on_gpu
from tests.python.graphs import floats

TRY = """
    import supple
    try:
        print(supple.to_device([1.5], "cuda").numpy())
    except supple.DeviceError as error:
        print(error)
    print(supple.devices())"""
FILL = "g (float[1] x, int64[1] size) => (float y) { e = Expand(x, size)  s = Softmax(e)  y = ReduceSum<keepdims=0>(s) }"
PICK = "g (float[n] x, int64[k] i) => (float[k] y) { s = Neg(x)  picked = Gather(s, i)  y = Softmax(picked) }"


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("gpu", "message"),
    [("none", "finds no GPU"), ("7.5", "cuda:0 has compute capability 7.5, but 8.0 or newer is needed")],
)
def test_without_a_usable_gpu_the_cpu_is_all_there_is(gpu, message):
    refusal, devices = in_new_process(TRY, SUPPLE_EMULATED_GPU=gpu).splitlines()
    assert message in refusal and devices == "['cpu']"


@pytest.mark.emulated
def test_says_when_there_is_no_driver():
    if ctypes.util._findSoname_ldconfig("cuda"):
        pytest.skip("NVIDIA's driver is installed")
    refusal, devices = in_new_process(TRY, LD_LIBRARY_PATH=None).splitlines()
    assert "NVIDIA's driver is not installed" in refusal and devices == "['cpu']"


@pytest.mark.emulated
def test_says_how_to_get_a_missing_library(tmp_path):
    shutil.copy(BUILD / "src/api/libsupple.so", tmp_path)
    device = (BUILD / "src/api/libsupple_cuda.so").read_bytes()
    (tmp_path / "libsupple_cuda.so").write_bytes(device.replace(b"libnvrtc.so.13", b"libnvrtc.so.00"))
    refusal = in_new_process(TRY, LD_LIBRARY_PATH=f"{tmp_path}:{emulator.FOLDER}")
    assert 'pip install "supple[cuda]"' in refusal and "libnvrtc.so.00" in refusal


@pytest.mark.parametrize("harm", ["truncate", "garble", "block"])
def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, harm):
    if harm == "block":
        (tmp_path / "supple").write_text("not a folder")
    else:
        in_new_process(TRY, XDG_CACHE_HOME=tmp_path)
        files = {path: path.read_bytes() for path in (tmp_path / "supple/kernels").iterdir()}
        assert files
        for path, contents in files.items():
            path.write_bytes(contents[:9] if harm == "truncate" else contents[:200] + b"?" + contents[201:])
    assert in_new_process(TRY, XDG_CACHE_HOME=tmp_path).startswith("[1.5]")
    if harm != "block":
        assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize(("options", "size"), [({}, 1 << 40), ({"memory_limit": 1 << 30}, 1 << 29)])
def test_the_model_works_after_running_out_of_memory(options, size):
    model = on_gpu(FILL, **options)
    for _ in range(2):
        with pytest.raises(supple.RunError, match="out of memory.* GPU"):
            model.run({"x": [1], "size": [size]})
        assert model.run({"x": [1], "size": [4]})["y"] == 1


def test_an_index_out_of_range_names_its_node_directly_and_in_a_replay():
    model = on_gpu(PICK)
    for index in (3, -4, 1 << 40):
        with pytest.raises(supple.RunError, match=rf'"picked".*: index {index} is outside \[-3, 3\)'):
            model.run({"x": [1, 2, 3], "i": [0, index]})
        np.testing.assert_array_equal(model.run({"x": [1, 2, 3], "i": [-1, 2]})["y"], floats(0.5, 0.5))


def test_a_division_by_zero_leaves_carried_state_as_it_was():
    context = on_gpu("g (int32[2] h, int32[2] d) => (int32[2] g) { g = Div(h, d) }").context(carry={"g": "h"})
    context.run({"h": [8, 27], "d": [2, 3]})
    with pytest.raises(supple.RunError, match='Div "g": integer division by zero'):
        context.run({"d": [2, 0]})
    context.run({"d": [2, 3]})
    assert context.state["h"].tolist() == [2, 3]


def test_a_failure_is_not_blamed_on_the_host_operator_that_waits_for_it():
    calls = []
    model = on_gpu(
        "g (float[n] x, int64[k] i) => (float[k] y) { picked = Gather(x, i)  y = local.Note(picked) }",
        operators={"local::Note": lambda x: calls.append(x) or x},
    )
    with pytest.raises(supple.RunError, match='^Gather "picked"'):
        model.run({"x": [1], "i": [1]})
    assert not calls


@pytest.mark.emulated
def test_a_workspace_grows_into_the_memory_that_it_gives_up():
    code = f"""
        import numpy as np, supple
        from tests.python.gpu.support import on_gpu
        model = on_gpu({FILL!r})
        x = supple.to_device(np.ones(1, np.float32), "cuda")
        print([round(float(model.run({{"x": x, "size": [size]}})["y"].numpy())) for size in (80_000, 100_000)])"""
    assert in_new_process(code, SUPPLE_EMULATED_MEMORY_MIB=1) == "[1, 1]\n"
