"""How a graph changes: the editor, the worklist, the log, and the base class of passes."""
