"""Hides TRL from verl, which would import a value head that TRL no longer has."""

from verl.models.transformers import monkey_patch

monkey_patch.is_trl_available = lambda: False
