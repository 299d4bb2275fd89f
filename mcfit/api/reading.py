"""Reading a config and its data, and saying what was read."""

from mcfit.inputs.config import read_config
from mcfit.inputs.settings import Config
from mcfit.model.loading import Loaded, load_model

__all__ = ["Config", "Loaded", "load_model", "read_config"]
