import itertools
import os
import signal
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import ray

import supple
import supple.ray
from tests.python.graphs import load
from tools import models, samples
from tools.agreement import assert_agrees

pytestmark = pytest.mark.usefixtures("cluster")

COUNT = 20_000
BATCHING = supple.ray.Batching(pad={"input_ids": 0, "attention_mask": 0, "token_type_ids": 0})


def short_sentences():
    """Different runs of three to six words, as tokens."""
    words = [word for sentence in samples.sentences() for word in sentence.split() if word.isalpha()]
    runs = (words[start : start + size] for start in range(len(words)) for size in (3, 4, 5, 6))
    texts = dict.fromkeys(" ".join(run) + "." for run in runs)
    return [samples.tokenizer("minilm").encode(text).ids for text in itertools.islice(texts, COUNT)]


def embedded_here(sentences):
    """With no padding, and none of `supple.ray`."""
    model, by_length = supple.load(models.path("minilm")), defaultdict(list)
    for index, ids in enumerate(sentences):
        by_length[len(ids)].append(index)
    embeddings = np.empty((len(sentences), 384), np.float32)
    for indices in by_length.values():
        for part in np.array_split(indices, len(indices) // 64 + 1):
            feeds = samples.encoder_feeds([sentences[index] for index in part])
            embeddings[part] = model.run(feeds)["last_hidden_state"].mean(axis=1)
    return embeddings


def busy_workers():
    """The stage's actors that are amid a call. Only this cluster's processes are in the namespace."""
    import psutil  # Ray brings it.

    titles = {each.pid: " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])}
    return [pid for pid, title in titles.items() if "Predictor" in title and title.strip().endswith("submit")]


def test_a_job_embeds_as_one_process_does_and_loses_no_row_to_a_killed_worker():
    sentences = short_sentences()
    assert len(sentences) == COUNT
    rows = [
        {"index": index, "input_ids": ids, "attention_mask": [1] * len(ids), "token_type_ids": [0] * len(ids)}
        for index, ids in enumerate(sentences)
    ]

    def pool(batch):
        embeddings = np.stack([states.mean(axis=0) for states in batch["last_hidden_state"]])
        return {"index": batch["index"], "embedding": embeddings}

    dataset = ray.data.from_items(rows, override_num_blocks=20)
    job = supple.ray.predict(dataset, models.path("minilm"), batching=BATCHING, workers=2).map_batches(pool)
    indices, embeddings, killed, nodes = [], [], None, set()
    for batch in job.iter_batches(batch_size=None):
        indices += batch["index"].tolist()
        embeddings.append(batch["embedding"].copy())
        if killed is None and len(busy := busy_workers()) == 2:
            nodes = {Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1] for pid in busy}
            os.kill(killed := busy[0], signal.SIGKILL)
            rows_before_the_kill = len(indices)

    assert killed is not None and rows_before_the_kill < COUNT / 2
    assert len(nodes) == 2, "the two workers are children of different nodes"
    assert sorted(indices) == list(range(COUNT))
    assert_agrees(np.concatenate(embeddings)[np.argsort(indices)], embedded_here(sentences), "the embeddings")


def test_a_loaded_model_takes_its_options_to_the_workers():
    model = load(
        "g (float[n, 2, 2] x) => (float[n, 2, 2] y) { y = local.Triple(x) }",
        operators={"local::Triple": lambda x: 3 * x},
    )
    dataset = ray.data.from_items([{"x": [[key, 1], [2, 3]]} for key in range(50)], override_num_blocks=2)
    rows = supple.ray.predict(dataset, model, batching=supple.ray.Batching(), workers=1).take_all()
    assert sorted(row["y"].tolist() for row in rows) == [[[3 * key, 3], [6, 9]] for key in range(50)]


def test_a_bad_row_fails_the_job_with_its_cause():
    model = load("g (int64[n] i) => (float[n] y) <float[2] table = {1, 2}> { y = Gather(table, i) }")
    job = supple.ray.predict(ray.data.from_items([{"i": 0}, {"i": 9}]), model, workers=1)
    with pytest.raises(Exception, match="Gather.*9"):
        job.take_all()
