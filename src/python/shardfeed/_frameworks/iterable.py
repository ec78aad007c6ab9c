"""A base class that a DataLoader accepts, and that does not import torch."""

import sys


class TorchIterable:
    """Counts as torch's IterableDataset, whether torch was imported before this or after."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # isinstance() looks here before it asks the abstract class.
        data = sys.modules.get("torch.utils.data")
        if data is not None and hasattr(data, "IterableDataset"):
            data.IterableDataset.register(TorchIterable)
            self._meet_frameworks()
        return type(self)

    def _meet_frameworks(self) -> None:
        """Called whenever this may be on its way into a DataLoader."""
