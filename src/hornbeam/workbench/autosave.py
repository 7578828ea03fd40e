"""Saving the edited model after each edit, without overwriting what another program wrote."""

import hashlib
from pathlib import Path

from hornbeam.model.model import Model
from hornbeam.model.model_file import save


class Autosave:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.error = ""  # why the last attempt failed
        self._has_saved = False
        self._digest = self._compute_digest()

    def _compute_digest(self) -> bytes | None:
        return hashlib.sha256(self.output.read_bytes()).digest() if self.output.is_file() else None

    def save_model(self, model: Model) -> None:
        """Save `model`, or else set `error`."""
        try:
            if self._compute_digest() not in (None, self._digest):
                raise ValueError("another program has changed that file")
            save(model, self.output)
            self.error, self._has_saved, self._digest = "", True, self._compute_digest()
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.error = (
                f"Could not save to {self.output}: {cause}. Your edits are not saved. "
                "Click Save to try again, or download the model from the Export tab."
            )

    def describe_state(self) -> str:
        return self.error or f"{'Saved' if self._has_saved else 'Each edit will be saved'} to {self.output}."
