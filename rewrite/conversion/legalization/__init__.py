"""Making every node legal for a target."""
