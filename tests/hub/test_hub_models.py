"""`models`, `publish` and Hub names for models, through the command line and the real Hub library."""

from dataclasses import replace

import numpy as np
import pytest
from hub.mock_hub import TOKEN
from huggingface_hub import ModelCard
from safetensors.numpy import save

from pgdg_inpaint.checkpoints.model_file import read_model, write_model
from pgdg_inpaint.checkpoints.model_metadata import ModelMetadata

FOREIGN_MODEL = save({"weight": np.zeros(3, np.float32)}, {"format": "pt"})


@pytest.fixture
def create_model_file(tiny_model, tmp_path):
    """Writes a model whose metadata has the given attributes, and returns its path."""

    def write_file(**values):
        path = tmp_path / "my-run" / "model.safetensors"
        write_model(replace(read_model(tiny_model), path=path, metadata=ModelMetadata(**values)))
        return path

    return write_file


def get_error_line(result) -> str:
    assert (result.exit_code, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def test_published_model_is_private_downloads_and_loads_offline(hub, lfs_client, create_model_file, tmp_path):
    path = create_model_file(
        step_count=1234, datasets=[{"name": "celeba-hq", "count": 27_000}], commands=["pgdg-inpaint train"]
    )
    path.with_suffix(".md").write_text("my private notes")
    assert "(private)" in lfs_client.run_cli("publish", path.parent, "me/round-trip", token=TOKEN).stdout

    repository = hub.repositories["model", "me/round-trip"]
    assert repository.private
    assert repository.files["model.safetensors"] == path.read_bytes()
    card = ModelCard(repository.files["README.md"].decode())
    assert card.data.library_name == "pgdg-inpaint"
    assert all(
        text in card.text for text in ("1,234 steps", "27,000", "non-commercial", "--model me/round-trip")
    )
    assert tmp_path.name not in card.text and "private notes" not in card.text

    assert "is private" in get_error_line(lfs_client.run_cli("models", "me/round-trip"))
    output = lfs_client.run_cli("models", "me/round-trip", token=TOKEN).stdout
    assert read_model(path).fingerprint in output
    hub.is_offline = True
    assert lfs_client.run_cli("models", "me/round-trip").stdout == output
    assert "cannot be reached" in get_error_line(lfs_client.run_cli("models", "me/round-trip@other"))


def test_download_follows_main_unless_revision_is_pinned(hub, client, create_model_file):
    repository = hub.add_repository(
        "model", "me/versions", {"model.safetensors": create_model_file(step_count=111).read_bytes()}
    )
    repository.refs["v1"] = repository.refs["main"]
    assert "111 steps" in client.run_cli("models", "me/versions").stdout
    repository.add_commit({"model.safetensors": create_model_file(step_count=222).read_bytes()})
    assert "222 steps" in client.run_cli("models", "me/versions").stdout
    assert "111 steps" in client.run_cli("models", "me/versions@v1").stdout

    hub.reset()
    lines_by_name = {line.split()[0]: line for line in client.run_cli("models").stdout.splitlines()}
    assert "222 steps" in lines_by_name["me/versions"] and "111 steps" in lines_by_name["me/versions@v1"]
    assert hub.request_count == 0


@pytest.mark.parametrize(
    ("name", "files", "options", "message"),
    [
        ("me/missing", None, {}, "is not on the Hub, or is private"),
        ("me/gated", {"model.safetensors": FOREIGN_MODEL}, {"gated": True}, "is gated"),
        ("me/old@v9", {"model.safetensors": FOREIGN_MODEL}, {}, "has no revision v9"),
        ("me/foreign", {"model.safetensors": FOREIGN_MODEL}, {}, "contains no pgdg-inpaint model"),
        ("me/pickle", {"pytorch_model.bin": b"weights"}, {}, "contains no pgdg-inpaint model"),
        ("me/corrupt", {"model.safetensors": b"<html>not weights</html>"}, {}, "is damaged"),
        ("me/two--dashes", None, {}, "is not a name that the Hub allows"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("me/") else "",
)
def test_repository_without_model_is_rejected_before_download(hub, client, name, files, options, message):
    if files is not None:
        hub.add_repository("model", name.partition("@")[0], files, **options)
    assert message in get_error_line(client.run_cli("models", name))
    assert hub.downloads == []


def test_truncated_model_is_rejected_and_not_listed(hub, client, tiny_model):
    hub.add_repository("model", "me/short", {"model.safetensors": tiny_model.read_bytes()[:-100]})
    assert "is damaged" in get_error_line(client.run_cli("models", "me/short"))
    result = client.run_cli("models")
    assert result.exit_code == 0 and "me/short" not in result.stdout


def test_mistyped_path_makes_no_hub_request(hub, client):
    (client.home / "runs" / "unsaved").mkdir(parents=True)
    for model in ("runs/typo", "gone/model.safetensors", "scenez", "a/b/c"):
        assert f"There is no model {model}" in get_error_line(client.run_cli("models", model))
    assert "contains no model.safetensors" in get_error_line(client.run_cli("models", "runs/unsaved"))
    assert hub.request_count == 0


def test_publish_to_public_repository_requires_public_flag(hub, lfs_client, create_model_file):
    repository = hub.add_repository("model", "me/open", {".gitattributes": b""})
    assert "Add --public" in get_error_line(
        lfs_client.run_cli("publish", create_model_file(), "me/open", token=TOKEN)
    )
    assert len(repository.commits) == 1

    assert (
        lfs_client.run_cli("publish", create_model_file(step_count=1), "me/later", token=TOKEN).exit_code == 0
    )
    assert (
        lfs_client.run_cli(
            "publish", create_model_file(step_count=2), "me/later", "--public", token=TOKEN
        ).exit_code
        == 0
    )
    assert not hub.repositories["model", "me/later"].private
    assert "2 steps" in lfs_client.run_cli("models", "me/later").stdout


def test_publish_rejects_repository_with_foreign_model(hub, lfs_client, tiny_model):
    repository = hub.add_repository(
        "model", "me/classifier", {"model.safetensors": FOREIGN_MODEL}, private=True
    )
    assert "something other" in get_error_line(
        lfs_client.run_cli("publish", tiny_model, "me/classifier", "--public", token=TOKEN)
    )
    assert repository.private and len(repository.commits) == 1


def test_publish_fails_without_valid_name_token_or_network(hub, lfs_client, tiny_model):
    assert "owner/name" in get_error_line(lfs_client.run_cli("publish", tiny_model, "me/a@main", token=TOKEN))
    assert "hf auth login" in get_error_line(lfs_client.run_cli("publish", tiny_model, "me/a"))
    assert "hf auth whoami" in get_error_line(
        lfs_client.run_cli("publish", tiny_model, "me/a", token="expired")
    )
    hub.is_offline = True
    assert "cannot be reached" in get_error_line(
        lfs_client.run_cli("publish", tiny_model, "me/a", token=TOKEN)
    )
    assert ("model", "me/a") not in hub.repositories


def test_model_card_escapes_markup_and_control_characters(hub, lfs_client, create_model_file):
    path = create_model_file(datasets=[{"name": "[red]a`\x1b[2J\n# <b>"}])
    assert r"[red]a`\x1b[2J\n# <b>" in lfs_client.run_cli("models", path).stdout
    lfs_client.run_cli("publish", path, "me/markup", token=TOKEN)
    card = hub.repositories["model", "me/markup"].files["README.md"].decode()
    assert "- Data: `` [red]a`\x1b[2J # <b>: " in card
    assert "is damaged" in get_error_line(lfs_client.run_cli("models", create_model_file(datasets="no list")))


def test_xet_download_succeeds_without_telemetry(hub, client, tiny_model):
    hub.add_repository("model", "me/xet", {"model.safetensors": tiny_model.read_bytes()}, xet=True)
    assert read_model(tiny_model).fingerprint in client.run_cli("models", "me/xet").stdout
    assert any(path.startswith("/xet/xorb/") for path in hub.paths)
    assert [path for path in hub.paths if "telemetry" in path or "agent" in path] == []


@pytest.mark.parametrize("status", [0, 401, 403, 404, 500])
def test_failed_xet_download_is_one_line_and_can_be_retried(hub, client, create_model_file, status):
    name = f"me/xet-{status}"
    hub.add_repository(
        "model", name, {"model.safetensors": create_model_file(step_count=status).read_bytes()}, xet=True
    )
    hub.xet_status = status
    result = client.run_cli("models", name)
    error_line = result.stderr.splitlines()[-1]
    assert result.exit_code == 1 and name in error_line and "Try again online" in error_line
    hub.xet_status = 200
    assert f"{status} steps" in client.run_cli("models", name).stdout


def test_failed_xet_upload_is_one_line(hub, client, tiny_model):
    hub.xet_status = 500
    result = client.run_cli("publish", tiny_model, "me/xet-upload", token=TOKEN)
    error_line = result.stderr.splitlines()[-1]
    assert result.exit_code == 1 and "me/xet-upload" in error_line and "Try again later" in error_line
