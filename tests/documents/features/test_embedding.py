import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from archivesift.documents.features import embedding
from archivesift.documents.features.embedding import NETWORK_FILES, Encoder, resolve_model_file
from archivesift.documents.features.examples import get_labels
from archivesift.documents.models.best.classifier import BestClassifier
from archivesift.documents.options import ClassifyOptions, TrainOptions
from archivesift.documents.prediction.classify import classify_corpus
from archivesift.documents.prediction.published import PublishedClassifier
from archivesift.documents.training.train import train_classifier
from archivesift.errors import InputError, MissingToolError, WorkspaceError
from archivesift.store.registry import Registry
from tests.builders import pdf_rows
from tests.messages import raises_error

pytestmark = pytest.mark.slow

TOPICS = {
    True: "salmon trout herring cod tuna mackerel sardine haddock carp perch bass catfish "
    "halibut pike anchovy flounder sturgeon swordfish snapper eel",
    False: "violin cello piano trumpet flute clarinet oboe guitar harp trombone saxophone "
    "viola bassoon tuba drums banjo mandolin accordion ukulele harmonica",
}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("minilm")
    try:
        shutil.copy(resolve_model_file("tokenizer.json"), model_directory)
        shutil.copy(resolve_model_file(*NETWORK_FILES), model_directory / "model.onnx")
    except MissingToolError:
        pytest.skip("needs the sentence model from the Hugging Face Hub")
    return model_directory


@pytest.fixture(scope="module")
def encoder(model_directory):
    return Encoder.load(str(model_directory))


@pytest.fixture
def no_hub(monkeypatch):
    monkeypatch.setattr(embedding, "_fetch_hub_file", lambda *_, **__: None)


def test_similar_texts_have_similar_vectors_and_empty_text_is_zero(encoder):
    fish, fishing, music, empty = encoder.embed(["Salmon stocks", "River fisheries", "A violin sonata", " "])
    assert fish @ fishing > fish @ music + 0.2
    assert not empty.any()


def load_published(workspace):
    return PublishedClassifier.from_model(Registry(workspace).get("reports")).model.classifier


def test_stored_vectors_are_reused(encoder, tmp_path, monkeypatch):
    fresh = encoder.embed(["one", "two"], cache_directory=tmp_path)
    monkeypatch.setattr(Encoder, "_embed_one", lambda *_: pytest.fail("embedded again"))
    assert np.array_equal(encoder.embed(["two", "one"], cache_directory=tmp_path), fresh[::-1])


def test_a_corrupt_cache_raises_with_its_path(encoder, tmp_path):
    encoder.embed(["one"], cache_directory=tmp_path)
    (path := next(tmp_path.iterdir())).write_bytes(b"rubbish" * 1000)
    with raises_error(WorkspaceError, path=path):
        encoder.embed(["one"], cache_directory=tmp_path)


def test_the_embedding_is_selected_when_documents_share_topics_but_no_words(encoder):
    rows = pdf_rows.make_frame(
        pdf_rows.make_document(word, in_scope, text=f"About the {word}")
        for in_scope, words in TOPICS.items()
        for word in words.split()
    )
    training, new = rows.filter(pl.row_index() % 4 > 0), rows.filter(pl.row_index() % 4 == 0)
    classifier = BestClassifier(encoder=encoder).fit(training, get_labels(training))
    assert "embedding" in classifier.stack_.linear.weights
    assert roc_auc_score(get_labels(new), classifier.predict_scores(new)) > 0.95


def test_a_published_model_needs_neither_the_hub_nor_its_directory(workspace, model_directory, tmp_path, no_hub):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(12))
    copy = shutil.copytree(model_directory, tmp_path / "copy")
    trained = train_classifier(workspace, TrainOptions(collection="reports", embedding=str(copy)))
    shutil.rmtree(copy)
    pdf_rows.load(workspace, pdf_rows.make_documents(3, prefix="new"), "later")
    assert load_published(workspace).encoder.name == "copy"
    assert any("used: copy" in note for note in trained.card.notes)
    assert classify_corpus(workspace, ClassifyOptions(collection="reports", corpus="later")).counts["in scope"] == 1


def test_without_the_hub_training_continues_and_the_card_notes_it(workspace, no_hub):
    pdf_rows.load_labelled(workspace, pdf_rows.make_documents(12))
    trained = train_classifier(workspace, TrainOptions(collection="reports", embedding="auto"))
    assert load_published(workspace).encoder is None
    assert BestClassifier()._describe_embedding() in trained.card.notes


def test_a_named_model_must_be_usable(tmp_path):
    with raises_error(MissingToolError, source=str(tmp_path)):
        Encoder.load(str(tmp_path))
    for name in "tokenizer.json", "model.onnx":
        (tmp_path / name).write_text("rubbish")
    with raises_error(InputError, source=str(tmp_path)):
        Encoder.load(str(tmp_path))


def test_an_unresponsive_hub_gets_one_request(tmp_path):
    script = (
        "from archivesift.documents.features import embedding\n"
        "embedding.HUB_PROBE_TIMEOUT_SECONDS = 0.2\n"
        "embedding.Encoder.load()"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{listener.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        environment = os.environ | hub | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        listener.setblocking(False)
        requests = []
        with suppress(BlockingIOError):
            while True:
                with listener.accept()[0] as connection:
                    requests.append(connection.recv(4096).decode())
    [request] = [request for request in requests if "tokenizer.json" in request]
    assert embedding.HUB_REVISION in request
    assert MissingToolError.__name__ in result.stderr
