import gzip
import http.client
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import ray.serve
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import supple
import supple.ray
from tests.python.graphs import parse
from tools import models, samples
from tools.agreement import assert_agrees

ADDRESS = "127.0.0.1:8000"
INFER = "/v2/models/minilm/infer"
LIMIT = 1 << 20
BATCHING = supple.ray.Batching(pad={"input_ids": 0, "attention_mask": 0, "token_type_ids": 0})


@pytest.fixture(scope="module", autouse=True)
def server(cluster):
    supple.ray.serve(
        models.path("minilm"), name="minilm", batching=BATCHING, max_request_bytes=LIMIT, replicas=2
    )
    yield
    ray.serve.shutdown()


@pytest.fixture(scope="module")
def model():
    return supple.load(models.path("minilm"))


@pytest.fixture
def client():
    with triton.InferenceServerClient(ADDRESS) as opened:
        yield opened


def sentence(number):
    return samples.encoder_feeds([samples.tokenized_sentences("minilm")[number]])


def inputs(feeds, binary=True):
    made = [triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)) for name, x in feeds.items()]
    return [each.set_data_from_numpy(feeds[each.name()], binary) for each in made]


def exchange(method, path, body=None, **headers):
    connection = http.client.HTTPConnection(ADDRESS, timeout=120)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    return response.status, json.load(response)


def deploy(text, name, **options):
    application = supple.ray.deployment(parse(text).SerializeToString(), name=name, **options)
    ray.serve.run(application, name="second", route_prefix="/second")
    return f"{ADDRESS}/second"


def test_it_listens_on_loopback_alone():
    listening = subprocess.check_output(["ss", "-Hltn", "sport = :8000"], text=True)
    assert {line.split()[3] for line in listening.splitlines()} == {ADDRESS}


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("minilm") and client.is_model_ready("minilm", "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("minilm", "2")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("minilm")
    assert metadata["inputs"][0] == {"name": "input_ids", "datatype": "INT64", "shape": [-1, -1]}
    assert metadata["outputs"] == [{"name": "last_hidden_state", "datatype": "FP32", "shape": [-1, -1, 384]}]


@pytest.mark.parametrize(
    ("binary", "compression"), [(True, None), (False, None), (True, "gzip"), (False, "deflate")]
)
def test_tritonclient_gets_the_models_answer(client, model, binary, compression):
    result = client.infer(
        "minilm",
        inputs(sentence(0), binary),
        outputs=[triton.InferRequestedOutput("last_hidden_state", binary)],
        request_id="seven",
        request_compression_algorithm=compression,
    )
    assert result.get_response()["id"] == "seven"
    assert ("data" in result.get_output("last_hidden_state")) != binary
    assert_agrees(
        result.as_numpy("last_hidden_state"), model.run(sentence(0))["last_hidden_state"], "the answer"
    )


def test_64_clients_get_their_own_answers_while_some_send_bad_requests(model):
    calls = 10
    requests = [sentence(number) for number in range(64 * calls)]
    bad = set(range(5, len(requests), 23))
    for number in bad:
        requests[number]["input_ids"][0, 1] = 10**6

    def be_a_client(first):
        answers = []
        with triton.InferenceServerClient(ADDRESS, network_timeout=300) as client:
            for feeds in requests[first : first + calls]:
                try:
                    answers.append(client.infer("minilm", inputs(feeds)).as_numpy("last_hidden_state"))
                except InferenceServerException as error:
                    answers.append(error)
        return answers

    with ThreadPoolExecutor(64) as pool:
        answers = [
            answer for each in pool.map(be_a_client, range(0, len(requests), calls)) for answer in each
        ]
    for number, (feeds, answer) in enumerate(zip(requests, answers, strict=True)):
        if number in bad:
            assert answer.status() == "400" and "1000000" in answer.message()
        else:
            assert_agrees(answer, model.run(feeds)["last_hidden_state"], f"answer {number}")


def test_requests_of_different_lengths_share_runs(tmp_path):
    log = tmp_path / "shapes"

    def note(x):
        with log.open("a") as file:
            print(json.dumps(np.count_nonzero(x, axis=1).tolist()), file=file)
        return -x

    address = deploy(
        "g (float[n, length] x) => (float[n, length] y) { y = local.Note(x) }",
        "notes",
        batching=supple.ray.Batching(pad={"x": 0}),
        operators={"local::Note": note},
    )

    def call(number):
        x = np.full((1, 20 + number % 3), number + 1, np.float32)
        with triton.InferenceServerClient(address, network_timeout=300) as client:
            return np.array_equal(client.infer("notes", inputs({"x": x})).as_numpy("y"), -x)

    with ThreadPoolExecutor(64) as pool:
        assert all(pool.map(call, range(256)))
    assert any(len(set(json.loads(line))) > 1 for line in log.read_text().splitlines())


def test_strings_travel_and_a_slow_request_times_out():
    address = deploy(
        """g (string[n] text, int64 trips) => (string[n] same, float y) <float zero = {0}> {
            same = Identity(text)
            y = Loop(trips, "", zero) <body = body (int64 i, bool go, float a) => (bool more, float b) { more = Identity(go) b = Cos(a) }>
        }""",
        "echo",
        timeout=1,
    )
    text = np.array(["naïve".encode(), b"", b"\xff"], object)
    with triton.InferenceServerClient(address) as client:
        with pytest.raises(InferenceServerException, match=r"\[408\]"):
            client.infer("echo", inputs({"text": text, "trips": np.array(2**62)}))
        result = client.infer("echo", inputs({"text": text, "trips": np.array(1)}))
    assert result.as_numpy("same").tolist() == text.tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"input_ids": np.zeros((1, 3), np.float32)}, "has type float32"),
        ({"input_ids": np.zeros(3, np.int64)}, "needs 2 dimensions"),
        ({"pixels": np.zeros(3, np.int64)}, 'no input "pixels"'),
        (samples.encoder_feeds([[1] * 600]), "600"),
    ],
)
def test_inputs_that_do_not_fit_the_model_get_400(client, change, cause):
    with pytest.raises(InferenceServerException, match=rf"\[400\].*{cause}"):
        client.infer("minilm", inputs(sentence(0) | change))


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "cause"),
    [
        ("POST", INFER, b"{", {}, 400, "JSON"),
        ("POST", INFER, b'{"inputs": []}', {}, 400, "is missing"),
        ("POST", INFER, rb'{"inputs": [{"name": "\ud800"}]}', {}, 400, "Unicode"),
        ("POST", INFER, b" " * (LIMIT + 1), {}, 413, str(LIMIT)),
        ("POST", INFER, gzip.compress(b" " * 50 * LIMIT), {"Content_Encoding": "gzip"}, 413, str(LIMIT)),
        ("POST", INFER, b"{}", {"Content_Encoding": "gzip"}, 400, "not gzip"),
        ("POST", INFER, b"{}", {"Content_Encoding": "br"}, 415, "gzip or deflate"),
        ("GET", INFER, None, {}, 405, "POST"),
        ("POST", "/v2/models/other/infer", b"{}", {}, 404, '"minilm"'),
        ("GET", "/", None, {}, 404, "/v2/models/minilm"),
    ],
    ids=range(10),
)
def test_a_bad_request_gets_4xx_with_its_cause(method, path, body, headers, status, cause):
    found, answer = exchange(method, path, body, **headers)
    assert found == status and cause in answer["error"]
