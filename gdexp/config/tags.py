"""The tags that a user gives to all runs of a sweep."""

from typing import Any

from gdexp.config.interpolations import leaves
from gdexp.errors import GdexpError
from gdexp.settings import LONGEST_TAG, check_name, shown

# gdexp and MLflow read their own tags back. A run's description is the user's to write.
_RESERVED, _DESCRIPTION = ("gdexp.", "mlflow."), "mlflow.note.content"


def flat_tags(tags: dict[Any, Any]) -> dict[str, str]:
    """The tags as checked text. Hydra nests a name that has dots, and this joins it again."""
    flat = {}
    for name, value in (leaf for leaf in leaves(tags) if leaf[1] != {}):
        check_name("The tag", name)
        if name.startswith(_RESERVED) and name != _DESCRIPTION:
            raise GdexpError(f"The tag {name} is {name.split('.')[0]}'s own. Choose another name.")
        if len(text := shown(value)) > LONGEST_TAG:
            raise GdexpError(f"The tag {name} has over {LONGEST_TAG:,} characters. Shorten it.")
        flat[name] = text
    return flat
