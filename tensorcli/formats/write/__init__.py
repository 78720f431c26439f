"""Writing results to files and streams. A file appears complete or not at all."""

from tensorcli.formats.write.destinations import OutputRequest
from tensorcli.formats.write.ordering import InCOrder
from tensorcli.formats.write.outputs import Outputs

__all__ = ["InCOrder", "OutputRequest", "Outputs"]
