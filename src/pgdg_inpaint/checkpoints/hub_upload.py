"""Uploads a model and its model card to the Hub."""

from huggingface_hub import CommitOperationAdd, HfApi, get_token

from pgdg_inpaint.checkpoints.hub_download import contains_model
from pgdg_inpaint.checkpoints.model_card import format_hub_card
from pgdg_inpaint.checkpoints.model_file import FORMAT, MODEL_FILE_NAME, ModelFile
from pgdg_inpaint.core.errors import InpaintError
from pgdg_inpaint.core.hub import HubName, wrap_hub_errors

_CARD_FILE_NAME = "README.md"
_INITIAL_FILE_NAMES = {".gitattributes", _CARD_FILE_NAME}


def publish_model(model: ModelFile, repository: str, *, public: bool) -> str:
    """Commit the file and its card together, and return the repository's URL."""
    name = HubName.parse(repository)
    if name is None or name.config or name.revision:
        raise InpaintError(f"{repository} is not a valid repository name. Expected owner/name.")
    if get_token() is None:
        raise InpaintError("Publishing needs a Hub token with write access. Sign in with `hf auth login`.")
    # Read once: a run that is still training replaces its file, perhaps during the upload.
    files = {
        MODEL_FILE_NAME: model.path.read_bytes(),
        _CARD_FILE_NAME: format_hub_card(model, name).encode(errors="backslashreplace"),
    }

    api = HfApi()
    with wrap_hub_errors(name, offline_hint="Try again later."):
        url = api.create_repo(repository, private=not public, exist_ok=True)
        # `create_repo` does not change the visibility or the files of an existing repository.
        info = api.model_info(repository)
        if not info.private and not public:
            raise InpaintError(f"{name} exists and is public. Add --public, or pass another name.")
        other_files = {file.rfilename for file in info.siblings or []} - _INITIAL_FILE_NAMES
        if other_files and not contains_model(name):
            raise InpaintError(
                f"{name} exists and contains something other than a {FORMAT} model. Pass another name."
            )
        api.create_commit(
            repository,
            [CommitOperationAdd(path, content) for path, content in files.items()],
            commit_message=f"Upload model {model.fingerprint}",
        )
        if public and info.private:
            api.update_repo_settings(repository, private=False)
    return str(url)
