"""The engine's log as a table, as JSON and as a page."""
