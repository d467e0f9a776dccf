"""The base class of every frontend's Format. It adds the operations that need an editor."""

from rewrite.graph.model import Format, Model
from rewrite.rewriting.editor import Editor
from rewrite.rewriting.interface import Interface


class FileFormat(Format):
    """A Format with hooks that may edit the graph before the rules run."""

    def set_interface(self, editor: Editor, interface: Interface) -> None:
        """Apply the user's choice of inputs and outputs. A format with conventions of its own extends this."""
        interface.apply(editor)

    def unneeded_rules(self, model: Model) -> list[str]:
        """Files of the rule library that have nothing for this model, and so need not be read."""
        return []

    def prepare_names(self, editor: Editor, names: list[str]) -> None:
        """Make sure that the values which a user named exist, in a format that leaves some of them implicit."""

    def reason_to_stay_whole(self, model: Model) -> str | None:
        """Why the model could not be written back in its own format once it had changed, if that is so."""
        return None

    def prepare_lowering(self, editor: Editor) -> None:
        """Get the model ready for its nodes to become ONNX's. Raises InputError if they cannot."""
