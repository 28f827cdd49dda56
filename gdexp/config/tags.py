"""The tags that a user gives to all runs of a sweep."""

from typing import Any

from gdexp.errors import GdexpError
from gdexp.settings import LONGEST_TAG, check_name, shown

# gdexp and MLflow read their own tags back. A run's description is the user's to write.
_RESERVED, _DESCRIPTION = ("gdexp.", "mlflow."), "mlflow.note.content"


def flat_tags(tags: dict[Any, Any], prefix: str = "") -> dict[str, str]:
    """The tags as checked text. Hydra nests a name that has dots, and this joins it again."""
    flat: dict[str, str] = {}
    for key, value in tags.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            flat |= flat_tags(value, f"{name}.")
            continue
        check_name("The tag", name)
        if name.startswith(_RESERVED) and name != _DESCRIPTION:
            raise GdexpError(f"The tag {name} is {name.split('.')[0]}'s own. Choose another name.")
        if len(text := shown(value)) > LONGEST_TAG:
            raise GdexpError(f"The tag {name} has over {LONGEST_TAG:,} characters. Shorten it.")
        flat[name] = text
    return flat
