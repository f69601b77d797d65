"""Encoders from a stand-in for the Hugging Face Hub, on a free port of 127.0.0.1."""

import json
import shutil
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from support import reviews

import rung
from rung.encoders import pretrained

COMMITS = {"main": "a" * 40, "v1": "b" * 40}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It serves `folder/REVISION/FILE`, and answers with `faults[FILE]` where that is set."""
    state = SimpleNamespace(folder=tmp_path / "hub", faults={})
    revisions = {commit: name for name, commit in COMMITS.items()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            revision, _, file = self.path.partition("/resolve/")[2].partition("/")
            path = state.folder / (revision := revisions.get(revision, revision)) / file
            usual = (200, "") if path.is_file() else (404, "EntryNotFound")
            status, code = state.faults.get(file, usual)
            content = path.read_bytes() if status == 200 else b""
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Repo-Commit", COMMITS.get(revision, ""))
            self.send_header("ETag", sha1(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # Between its tries.
        pretrained._load.cache_clear()
        yield state
        server.shutdown()


def publish(hub, source, revision="main", pooling="cls"):
    shutil.copytree(source, folder := hub.folder / revision)
    (folder / "pool").mkdir()
    (folder / "modules.json").write_text(json.dumps([{"path": "pool", "type": "Pooling"}]))
    (folder / "pool/config.json").write_text(json.dumps({"pooling_mode": pooling}))


def text_model(name):
    return rung.fit(reviews(), "stars", encoder=name, learner="ridge")


@pytest.mark.parametrize("file", ["modules.json", "pool/config.json", "tokenizer_config.json"])
def test_a_file_of_a_text_encoder_that_fails_is_not_taken_as_absent(hub, bert, file):
    publish(hub, bert)
    hub.faults[file] = 503, ""
    with pytest.raises(rung.RungError, match=f"its {file} failed to download"):
        text_model("made/up")


def test_an_image_encoders_normalisation_that_fails_is_not_taken_as_absent(hub, vit, photos):
    publish(hub, vit)
    hub.faults["preprocessor_config.json"] = 503, ""
    with pytest.raises(rung.RungError, match="failed to download"):
        rung.fit(photos, encoder="made/up", learner="ridge")


def test_a_revision_is_used_and_recorded(hub, bert):
    publish(hub, bert)
    publish(hub, bert, "v1", "max")
    for name, revision, pooling in (("made/up", "main", "cls"), ("made/up@v1", "v1", "max")):
        model = text_model(name)
        assert model.results["versions"]["encoder"] == COMMITS[revision]
        assert list(model._parts.shared.encoder["pooling"]) == [pooling]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ((401, "GatedRepo"), "needs a login"),
        ((401, "RepoNotFound"), "If it is private, run `hf auth"),
    ],
)
def test_a_model_that_needs_a_login_says_so(hub, fault, words):
    hub.faults["config.json"] = fault
    with pytest.raises(rung.RungError, match=words):
        text_model("made/up")


def test_a_mirrors_bare_404_means_that_there_is_no_such_file(hub, bert):
    publish(hub, bert)
    hub.faults["modules.json"] = 404, ""
    assert list(text_model("made/up")._parts.shared.encoder["pooling"]) == ["mean"]
