"""Files from the Hugging Face hub."""

from pathlib import Path

from semodepth.errors import InputError


def fetch(repository: str, name: str, revision: str | None = None) -> Path:
    """The local copy of a file, downloaded if the cache lacks it or is out of date."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no base class
        raise InputError(
            f"{name} of {repository} is not on this machine, and the Hugging Face hub did not supply it "
            f"({type(error).__name__}). Check the name and the connection. To work offline, copy the cache from a "
            f"machine that ran `hf download {repository}`."
        ) from error
